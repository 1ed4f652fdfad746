"""Takes a stack through its whole life with the real core, and looks for its values in the redacted logs."""

import re
import subprocess

import pytest

from harness.terraform import Project
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes

# Each value is short and readable, and has no telling name, so only the rules for the core's quotations can find it.
VALUE = re.compile(rb"Maple\d\dHarbor")
CONFIGURATION = """
variable "given" {}
variable "preset" { default = "Maple11Harbor" }

locals {
  nested = { list = ["Maple12Harbor"], given = var.given }
}

resource "terraform_data" "any" {
  input            = { a = local.nested, b = sensitive("Maple13Harbor"), c = module.child.answer }
  triggers_replace = [var.given]
}

resource "random_pet" "kept" {
  keepers = { a = var.preset, b = var.given }
}

resource "null_resource" "legacy" {
  triggers = { a = "Maple14Harbor", b = var.given, c = "Maple15Harbor ${random_pet.kept.id}" }
}

resource "random_string" "imported" { length = 13 }

module "child" {
  source   = "./child"
  question = "Maple16Harbor"
}

output "plain" { value = terraform_data.any.output }
output "undecodable" { value = try(base64decode("/01hcGxlMTdIYXJib3I="), "none") }

check "fails" {
  assert {
    condition     = var.preset == "Maple18Harbor"
    error_message = "They differ."
  }
}
"""
CHILD = 'variable "question" {}\noutput "answer" { value = "${var.question} Maple19Harbor" }\n'
COMMANDS = [
    ["import", "-parallelism", "1", "-var", "given=Maple20Harbor", "random_string.imported", "Maple21Harbor"],
    ["apply", "-auto-approve", "-var", "given=Maple20Harbor"],
    ["plan", "-out", "saved", "--var=given=Maple22Harbor"],
    ["apply", "saved"],
    ["apply", "-refresh-only", "-auto-approve", "-var", "given=Maple22Harbor"],
    ["destroy", "-auto-approve", "-var", "given=Maple22Harbor"],
]


@pytest.mark.parametrize(
    ("tool", "level"), [("terraform==1.15.5", "TRACE"), ("terraform==1.9.8", "JSON"), ("opentofu==1.11.5", "TRACE")]
)
def test_no_value_stays_in_the_log_of_any_command(tmp_path, tool, level):
    (tmp_path / "child").mkdir()
    (tmp_path / "child/main.tf").write_text(CHILD)
    project = Project(tmp_path, tool, {"random": "3.7.2", "null": "3.2.4"}, CONFIGURATION)
    environment = project.environment | {"TF_LOG": level, "TF_LOG_PATH": str(tmp_path / "all.log")}
    for arguments in COMMANDS:
        done = subprocess.run([project.binary, *arguments], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
    log = (tmp_path / "all.log").read_bytes()
    assert {b"Maple13Harbor", b"Maple21Harbor"} <= set(VALUE.findall(log))
    as_bytes = " ".join(map(str, b"Maple17")).encode()
    lines = redact_bytes(log, Policy()).splitlines()
    assert [line for line in lines if VALUE.search(line) or as_bytes in line] == []
