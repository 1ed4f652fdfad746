# An example for .github/workflows/. OWNER/tflogs is your copy of this repository.
name: terraform
on: pull_request
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false  # so that tflogs watches Terraform itself
      - uses: OWNER/tflogs/deploy/github@COMMIT # the one that your server runs
        with:
          server: ${{ vars.TFLOGS_SERVER }}
          token: ${{ secrets.TFLOGS_TOKEN }}
      - run: terraform init -input=false
      - run: tflogs run -- terraform plan -input=false
      - name: Send what the server could not take earlier
        if: always()
        continue-on-error: true
        run: tflogs collect --once
