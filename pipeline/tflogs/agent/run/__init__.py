"""`tflogs run`: wraps a CI job, and records each call of Terraform in it."""
