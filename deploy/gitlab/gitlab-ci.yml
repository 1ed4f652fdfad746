# For .gitlab-ci.yml. The job's image has Terraform and the collector.
# Set TFLOGS_SERVER, and TFLOGS_TOKEN as a masked variable, in the group's CI/CD settings.
.tflogs:
  variables:
    TFLOGS_STATE: $CI_PROJECT_DIR/.tflogs
  after_script:
    - tflogs collect --once || true
  # What still could not be sent, redacted. `tflogs ingest` takes the downloaded artifact.
  artifacts:
    when: always
    paths: [.tflogs/]
    expire_in: 1 week

plan:
  extends: .tflogs
  script:
    - terraform init -input=false
    - tflogs run -- terraform plan -input=false
