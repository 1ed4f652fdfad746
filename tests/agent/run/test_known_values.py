"""Which of a job's inputs are taken for secrets."""

import json
import os
import tempfile
import zipfile
from base64 import b64encode
from pathlib import Path

import pytest

from tflogs.agent.run.environment import secret_inputs
from tflogs.agent.run.known_values import known_values

DECLARED = 'variable "a" {\n  # sensitive = false\n  sensitive = true\n}\nvariable "plain" {}\n'


@pytest.fixture
def found(tmp_path):
    def find(arguments=(), files=None, **environment):
        for name, text in {"variables.tf": DECLARED, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        inputs = secret_inputs(["terraform", f"-chdir={tmp_path}", "apply", *arguments], environment)
        return known_values(json.loads(json.dumps(inputs)))

    return find


WAYS = {
    "TF_VAR": {"TF_VAR_a": "Quartz81", "TF_VAR_plain": "Visible1"},
    "-var": {"arguments": ["-var", "a=Quartz81", "-var", "plain=Visible1"]},
    "below an exponent": {
        "files": {"more.tf": 'variable "n" {\n  default = 1e3\n}\nvariable "x" {\n  sensitive = true\n}\n'},
        "TF_VAR_x": "Quartz81",
    },
    "under a repeated key": {
        "files": {"more.tf.json": '{"variable": {"x": {"sensitive": true}}, "variable": {"n": {}}}'},
        "TF_VAR_x": "Quartz81",
    },
    "--var=": {"arguments": ["--var=a=Quartz81"]},
    "TF_CLI_ARGS": {"TF_CLI_ARGS_apply": "-var 'a=Quartz81'"},
    "-var-file": {"arguments": ["-var-file=p"], "files": {"p": 'a = "Quartz81"\nplain = "Visible1"\n'}},
    "saved on Windows": {"files": {"terraform.tfvars": '\ufeffa = "Quartz81"\r\n'}},
    "auto JSON": {"files": {"x.auto.tfvars.json": '{"a": "Quartz81", "plain": "Visible1"}'}},
    "heredoc": {"files": {"terraform.tfvars": "a = <<-EOT\n  Quartz81\nEOT\n"}},
    "escape": {"files": {"terraform.tfvars": 'a = "Quartz\\u00381"'}},
    "object": {"files": {"terraform.tfvars": 'a = { user = ["Quartz81"] /* "Visible1" */ }'}},
    "secret field": {"files": {"terraform.tfvars": 'plain = { user = "Visible1", "password": "Quartz81" }'}},
    "default": {"files": {"b.tofu": 'variable b {\n ephemeral = true\n default = "Quartz81"\n}'}},
    "declared in JSON": {"files": {"b.tf.json": '{"variable": [{"b": {"sensitive": true}}]}'}, "TF_VAR_b": "Quartz81"},
    "backend": {"arguments": ["-backend-config=secret_key=Quartz81", "-backend-config=key=Visible1"]},
    "name": {"DB_PW": "Quartz81", "TOKEN_FILE": "Visible1", "SONAR_PROJECT_KEY": "Visible2"},
    "URL": {"DATABASE_URL": "postgres://app:Quartz81@db/app"},
    "URL whose user has a host": {"DATABASE_URL": "postgres://app@server:Quartz81@db/app"},
    "Go DSN": {"MYSQL_DSN": "app:Quartz81@tcp(db:3306)/app"},
    "connection string": {"DB": "ServerClient=Visible1;Password=Quartz81;"},
    "ODBC": {"DB": "Uid=Visible1;Pwd=Quartz81;", "PWD": "/builds/Visible2", "OPTS": "-e PWD=/builds/Visible2"},
    "quoted setting": {"DB": "host=Visible1 password='Quartz81'", "NOTE": "secrets: Visible2"},
    "not a commit's message": {"API_KEY": "Quartz81", "CI_COMMIT_MESSAGE": "Set kms_key = aws_kms_key.main"},
    "state encryption": {"TF_ENCRYPTION": 'key_provider "pbkdf2" "a" {\n  passphrase = "Quartz81"\n}'},
    "not the CI's own names": {"API_KEY": "Quartz81", "BUILDKITE_STEP_KEY": "Visible1", "VAULT_AUTH_ROLE": "Visible2"},
    "set in a test file": {"arguments": ["test"], "files": {"tests/a.tftest.hcl": 'variables {\n a = "Quartz81"\n}'}},
    "declared in a test file, and set for a run": {
        "arguments": ["test"],
        "files": {"a.tofutest.hcl": 'variable "z" { sensitive = true }\nrun "r" {\n variables { z = "Quartz81" }\n}'},
    },
    "in another folder of tests": {
        "arguments": ["test", "-test-directory", "it"],
        "files": {"it/a.tftest.hcl": 'variables {\n a = "Quartz81"\n}'},
    },
    "declared in the module of a test's run": {
        "arguments": ["test"],
        "files": {
            "a.tftest.hcl": 'run "r" {\n module { source = "./setup" }\n}',
            ".terraform/modules/modules.json": '{"Modules": [{"Key": "test.a.r", "Dir": "setup"}]}',
            "setup/main.tf": 'variable "z" { sensitive = true }',
        },
        "TF_VAR_z": "Quartz81",
    },
    "declared for a query": {"files": {"a.tfquery.hcl": 'variable "z" { sensitive = true }'}, "TF_VAR_z": "Quartz81"},
    "a test's variables": {"arguments": ["test"], "files": {"tests/terraform.tfvars": 'a = "Quartz81"'}},
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_secret_is_found_however_it_is_given(found, way):
    assert found(**way) == {"Quartz81"}


@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        ("postgres://app:Quartz81#Opal@db/app", {"Quartz81#Opal", "Quartz81"}),
        ("git::https://app:Quartz81/Opal@git.example/x", {"Quartz81/Opal", "Quartz81"}),
        ("http://app:open sesame@db", {"open sesame"}),
        ("http://proxy:3128/users/me@example.com", set()),
    ],
)
def test_a_password_that_should_have_been_escaped_is_found_as_go_quotes_it(found, url, secrets):
    assert found(ADDRESS=url) == secrets


CALLS = {
    "HCL": {"main.tf": 'module "net" {\n  given = var.x\n  login = var.plain\n}'},
    "quoted": {"main.tf": 'module net {\n  given = "${var.x}"\n}'},
    "JSON": {"main.tf.json": '{"module": {"net": {"given": "${var.x}"}}}'},
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("data_folder", [".terraform", "elsewhere"])
def test_a_variable_is_secret_if_a_module_that_is_given_it_declares_it_so(found, call, data_folder):
    listed = [{"Key": "", "Dir": "."}, {"Key": "net", "Dir": "net"}, {"Key": "net.db", "Dir": "db"}]
    files = {
        f"{data_folder}/modules/modules.json": json.dumps({"Modules": listed}),
        "net/main.tf": 'module "db" {\n  login = var.given\n}',
        "db/main.tf": 'variable "login" { sensitive = true }\nvariable "plain" { sensitive = true }',
    }
    chosen = {"TF_DATA_DIR": data_folder} if data_folder == "elsewhere" else {}
    assert found(files=files | call, TF_VAR_x="Quartz81", TF_VAR_plain="Visible1", **chosen) == {"Quartz81"}


@pytest.mark.parametrize("listed", ["", "[]", '{"Modules": null}', '{"Modules": [{"Key": "a", "Dir": "gone"}, 1]}'])
def test_a_damaged_list_of_modules_hides_no_other_secret(found, listed):
    assert found(files={".terraform/modules/modules.json": listed}, TF_VAR_a="Quartz81") == {"Quartz81"}


def test_the_parts_of_a_secret_are_secrets_too(found):
    key_file = json.dumps({"type": "service_account", "project_id": "payments", "seed": "Quartz81"})
    values = found(CLOUD_CREDENTIALS=key_file, REGISTRY_CREDS="deploy:Marble72", QUEUE="amqp://a:Wil%2Flow@mq")
    assert values == {key_file, "Quartz81", "deploy:Marble72", "Marble72", "Wil%2Flow", "Wil/low"}


@pytest.mark.parametrize(
    "secret",
    ["[client]\npassword=Quartz81", "db:\n  password: Quartz81", "Bearer Quartz81", "UXVhcnR6ODE="],
)
def test_a_secret_of_any_form_is_kept_whole_beside_its_parts(found, secret):
    assert found(TF_VAR_a=secret) == {secret, "Quartz81"}


def test_a_key_file_in_base64_gives_its_secret_fields(found):
    encoded = b64encode(json.dumps({"project_id": "payments", "seed": "Quartz81"}, indent=2).encode()).decode()
    assert found(CLOUD_CREDENTIALS=encoded) == {encoded, "Quartz81"}


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="only Linux has it")
def test_a_variable_file_in_memory_is_read(found):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm") as file:
        print('a = "Quartz81"', file=file, flush=True)
        assert found([f"-var-file={file.name}"]) == {"Quartz81"}


@pytest.mark.parametrize(
    "content", [b"", b"\x12", b"\x12\x02\x0a\x00", b"\xff" * 100, b"\x12\x08\x0a\x01a\x12\x03\x0a\x01\xc1"]
)
def test_a_damaged_plan_hides_no_other_secret(found, tmp_path, content):
    with zipfile.ZipFile(tmp_path / "saved", "w") as plan:
        plan.writestr("tfplan", content)
    assert found(["saved"], TF_VAR_a="Quartz81") == found(["variables.tf"], TF_VAR_a="Quartz81") == {"Quartz81"}


@pytest.mark.parametrize("value", ["1", "terraform", "Forbidden", "timeout"])
def test_a_short_value_or_a_word_of_the_diagnosis_is_no_secret(found, value):
    assert found(DB_PASSWORD=value) == set()


def test_a_pipe_is_left_for_terraform_to_read(found, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert found(["-var-file", "pipe", "-var-file=missing", "-var-file=/dev/stdin", "-var"]) == set()


@pytest.mark.parametrize("broken", ["b = " + "[" * 5000, "b = {", "\0\0", 'variable = "x"\nvariable "y" {}'])
def test_a_broken_file_hides_no_other_secret(found, broken):
    assert found(files={"terraform.tfvars": broken, "b.tf": broken + "# variable"}, TF_VAR_a="Quartz81") == {"Quartz81"}


def test_a_secret_that_reads_like_an_exponent_stays_as_it_is(found):
    assert found(files={"terraform.tfvars": 'n = -2E+3\na = "Quartz 1e3"'}) == {"Quartz 1e3"}
