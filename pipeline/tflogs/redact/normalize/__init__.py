"""Recovers Terraform's own lines from the forms in which CI systems, log shippers and Terragrunt save them."""
