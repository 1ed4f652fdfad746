from tflogs.cli.main import main

main()
