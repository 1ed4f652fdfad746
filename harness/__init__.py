"""Real programs for tests, benchmarks and recordings. Nothing here ships with tflogs."""
