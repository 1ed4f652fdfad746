# Each PLANTED_name becomes a secret of its own. None is in a variable, so `run` knows none of them.

variable "level" {}
variable "api" {}
variable "vault" {}
variable "cluster" {}
variable "cluster_ca" {}

provider "kubernetes" {
  host                   = var.cluster
  cluster_ca_certificate = file(var.cluster_ca)
  token                  = "PLANTED_cluster"
}

provider "helm" {
  kubernetes = {
    host                   = var.cluster
    cluster_ca_certificate = file(var.cluster_ca)
    token                  = "PLANTED_cluster"
  }
}

provider "vault" {
  address = var.vault
  token   = "PLANTED_root"
}

provider "aws" {
  region                      = "us-east-1"
  access_key                  = "test"
  secret_key                  = "PLANTED_signing"
  token                       = "PLANTED_session"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {
    ec2            = var.api
    iam            = var.api
    secretsmanager = var.api
    ssm            = var.api
    sts            = var.api
  }
}

resource "kubernetes_secret_v1" "app" {
  metadata { name = "app-${var.level}" }
  data = { login = "PLANTED_secret" }
}

resource "kubernetes_config_map_v1" "app" {
  metadata { name = "app-${var.level}" }
  data = { "app.yaml" = "database:\n  login: PLANTED_map\n" }
}

resource "kubernetes_manifest" "app" {
  manifest = {
    apiVersion = "v1"
    kind       = "Secret"
    metadata   = { name = "manifest-${var.level}", namespace = "default" }
    data       = { login = base64encode("PLANTED_manifest") }
  }
}

resource "helm_release" "app" {
  name          = "app-${var.level}"
  chart         = "./chart"
  wait          = false
  values        = [yamlencode({ other = "PLANTED_values" })]
  set_sensitive = [{ name = "login", value = "PLANTED_set" }]
}

resource "vault_kv_secret_v2" "app" {
  mount     = "secret"
  name      = "app-${var.level}"
  data_json = jsonencode({ login = "PLANTED_kv" })
}

resource "vault_generic_secret" "app" {
  path      = "secret/generic-${var.level}"
  data_json = jsonencode({ login = "PLANTED_generic" })
}

data "aws_secretsmanager_secret_version" "app" { secret_id = "app" }

data "aws_ssm_parameter" "app" { name = "app" }

resource "aws_ssm_parameter" "refused" {
  name  = "refused"
  type  = "SecureString"
  value = "PLANTED_parameter"
}

data "http" "app" {
  url             = "${var.api}/login?code=PLANTED_query"
  method          = "POST"
  request_headers = { X-Pin = "PLANTED_header" }
  request_body    = "PLANTED_request"
}

data "external" "app" {
  program = ["sh", "-c", "echo PLANTED_stderr >&2; cat", "PLANTED_argument"]
  query   = { login = "PLANTED_stdin" }
}

resource "terraform_data" "script" {
  provisioner "local-exec" { command = "echo PLANTED_script; false" }
}
