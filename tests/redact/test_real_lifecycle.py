"""Takes a stack through its whole life with the real core, and looks for its values in the redacted logs."""

import re
import subprocess

import pytest

from harness import conda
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


SHOWN = """
variable "given" {}

resource "terraform_data" "any" {
  count = 2
  input = {
    text   = var.given
    script = "first\\nError: ${var.given}\\n    }\\nEOT\\nlast Maple41Harbor\\n"
    list   = [var.given, "two\\nlines Maple42Harbor", { "a key" = "Maple43Harbor" }]
    policy = jsonencode({ Statement = [{ Resource = var.given }] })
  }
  triggers_replace = count.index == 0 ? var.given : ""
}

output "plain" { value = var.given }
output "lines" { value = "Error: first\\n${var.given}\\n" }
output "nested" { value = terraform_data.any[0].input.list }
"""
SHOWING_COMMANDS = [
    ["apply", "-auto-approve", "-var", "given=Maple44Harbor"],
    ["plan", "-out", "saved", "-var", "given=Maple45Harbor"],
    ["show", "saved"],
    ["apply", "-json", "saved"],
    ["show"],
    ["output", "-json"],
    ["state", "show", "terraform_data.any[1]"],
    ["destroy", "-auto-approve", "-var", "given=Maple45Harbor"],
]


@pytest.mark.parametrize(
    ("tool", "settings"),
    [("terraform==1.15.5", {"TF_LOG": "TRACE"}), ("opentofu==1.11.5", {"TF_CLI_ARGS": "-no-color"})],
)
def test_no_value_stays_in_a_saved_console(tmp_path, tool, settings):
    project = Project(tmp_path, tool, {}, SHOWN)
    for arguments in SHOWING_COMMANDS:
        environment = project.environment | ({} if arguments[0] == "state" else settings)
        console = subprocess.check_output(
            [project.binary, *arguments], cwd=tmp_path, env=environment, stderr=subprocess.STDOUT
        )
        assert VALUE.search(console), arguments
        stored = redact_bytes(console, Policy())
        assert [line for line in stored.splitlines() if VALUE.search(line)] == [], arguments
        assert b"terraform_data.any[1]" in stored or arguments[0] == "output"


HIDDEN = """
terraform {
  required_providers {
    local = { source = "hashicorp/local" }
  }
}

variable "given" { default = "" }

locals {
  value = sensitive("Maple30Harbor")
}

resource "terraform_data" "any" { triggers_replace = [local.value] }

output "hidden" {
  value     = local.value
  sensitive = true
}
"""
FAILING_TEST = """
run "compares" {
  assert {
    condition     = { a = nonsensitive(output.hidden), b = "one\\nMaple31Harbor" } == { a = "Maple32Harbor", b = "one" }
    error_message = "They differ."
  }
}

run "shows" {
  variables { given = "Maple43Harbor" }
  assert {
    condition     = var.given == "a"
    error_message = "They differ."
  }
}
"""
FAILING_CALLS = [
    'tonumber("Maple33Harbor")',
    'cidrhost("Maple34Harbor", 1)',
    'base64decode("Maple35Harbor!")',
    f'file("{"Maple36Harbor" * 4} {"Maple37Harbor " * 20}")',
    'timeadd("Maple38Harbor", "1h")',
    'replace("a", "/(Maple39Harbor/", "")',
    'uuidv5("Maple40Harbor", "a")',
    'provider::local::direxists("main.tf/Maple41Harbor\\n\\nMaple42Harbor")',
]


@pytest.mark.parametrize("tool", ["terraform==1.15.5", "opentofu==1.11.5"])
def test_no_hidden_value_stays_in_a_saved_console(tmp_path, tool):
    project = Project(tmp_path, tool, {"local": "2.9.0"}, HIDDEN)

    def check(command):
        done = subprocess.run(
            [project.binary, *command.split()], cwd=tmp_path, env=project.environment, capture_output=True
        )
        assert VALUE.search(console := done.stdout + done.stderr), console
        assert [line for line in redact_bytes(console, Policy()).splitlines() if VALUE.search(line)] == []

    for command in ("plan -out saved", "apply saved"):
        subprocess.run([project.binary, *command.split()], cwd=tmp_path, env=project.environment, check=True)
    for command in ("output -json", "show -json", "show -json saved", "state pull"):
        check(command)
    (tmp_path / "a.tftest.hcl").write_text(FAILING_TEST)
    for command in ("test", "test -no-color", "test -verbose", "test -json -verbose"):
        check(command)
    outputs = (f'output "a{number}" {{ value = {call} }}\n' for number, call in enumerate(FAILING_CALLS))
    (tmp_path / "calls.tf").write_text("".join(outputs))
    for command in ("plan", "plan -no-color", "plan -json"):
        check(command)


MISTAKES = """
variable "given" {}
locals {
      misplaced="Maple50Harbor"
}
resource "terraform_data" "any" { input = var.given }
"""


def test_no_value_stays_in_what_terraform_says_of_a_mistake(tmp_path):
    project = Project(tmp_path, "terraform==1.15.5", {}, MISTAKES)
    (tmp_path / "pg").mkdir()
    (tmp_path / "pg/main.tf").write_text('terraform {\n  backend "pg" {}\n}\n')
    for command, settings in [
        ("fmt -check -diff", {}),
        ("plan -out saved -var given=Maple51Harbor", {}),
        ("apply -var given=Maple52Harbor saved", {}),
        ("apply -json -var given=Maple52Harbor saved", {}),
        ("apply -no-color saved", {"TF_VAR_given": "Maple53Harbor"}),
        ("plan -var given=a Maple54Harbor", {"TF_LOG": "INFO"}),
        # The user's name moves the place at which the error box wraps.
        *(
            ("-chdir=pg init", {"PG_CONN_STR": f"postgres://{'u' * length}:Maple55Harbor#a@127.0.0.1:1/db"})
            for length in range(1, 50, 4)
        ),
    ]:
        done = subprocess.run(
            [project.binary, *command.split()], cwd=tmp_path, env=project.environment | settings, capture_output=True
        )
        assert VALUE.search(console := done.stdout + done.stderr), console
        assert [line for line in redact_bytes(console, Policy()).splitlines() if VALUE.search(line)] == [], command


HOOKS = """
terraform {
  before_hook "login" {
    commands = ["plan"]
    execute  = ["sh", "-c", "echo Maple60Harbor; echo Maple61Harbor >&2; exit 1"]
  }
}
locals {
  fetched = run_cmd("--terragrunt-quiet", "echo", "Maple62Harbor\\nMaple63Harbor")
}
"""
WRONG_INPUTS = 'locals {\n  a = "Maple64Harbor"\n}\ninputs = { b = local.a + "Maple65Harbor" }\n'


@pytest.mark.parametrize("log_format", ["pretty", "key-value", "json", "bare"])
@pytest.mark.parametrize("configuration", [HOOKS, WRONG_INPUTS], ids=["hooks", "wrong inputs"])
def test_no_value_stays_in_terragrunts_own_messages(tmp_path, configuration, log_format):
    project = Project(tmp_path / "home", "terraform==1.15.5", {}, "")
    (unit := tmp_path / "unit").mkdir()
    (unit / "main.tf").touch()
    (unit / "terragrunt.hcl").write_text(configuration)
    terragrunt = conda.install("terragrunt==1.0.6") / "bin/terragrunt"
    console = subprocess.run(
        [terragrunt, "plan", "--tf-path", project.binary, "--log-level", "debug", "--log-format", log_format],
        cwd=unit,
        env=project.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ).stdout
    assert VALUE.search(console), console
    stored = redact_bytes(console, Policy())
    assert [line for line in stored.splitlines() if VALUE.search(line)] == []
    assert b"exit code 1" in stored or b"a number is required" in stored
