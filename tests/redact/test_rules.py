"""Runs the example of every rule, in each form that a log gives it."""

import json
import re
from itertools import product

import pytest

from tests.support import ROOT
from tflogs.redact.blocks import BODY_BLOCKS, SECRET_BLOCKS
from tflogs.redact.dumps import DUMP_STARTS
from tflogs.redact.names import NAMES
from tflogs.redact.normalize.prefixes import PREFIXES
from tflogs.redact.policy import Policy
from tflogs.redact.provider_errors import PROVIDER_ERROR_BLOCKS, PROVIDER_ERROR_RULES, QUOTATIONS
from tflogs.redact.redactor import redact_text
from tflogs.redact.rules import BODY_RULES, SECRET_RULES
from tflogs.redact.scripts import SCRIPT_BLOCKS, SCRIPT_ERRORS, SCRIPT_RULES
from tflogs.redact.syntax import BODY_MASK, SCRIPT_MASK, SECRET_MASK
from tflogs.redact.values import VALUE_BLOCKS, VALUE_RULES

RULES = SECRET_RULES | BODY_RULES | VALUE_RULES | SCRIPT_RULES | PROVIDER_ERROR_RULES
ONE_LINE = [(example, rule.mask) for rule in RULES.values() for example in rule.examples]
BLOCKS = SECRET_BLOCKS | BODY_BLOCKS | VALUE_BLOCKS | SCRIPT_BLOCKS | PROVIDER_ERROR_BLOCKS
MANY_LINES = [(block.example, block.mask) for block in BLOCKS.values()]
MANY_LINES += [(example, SCRIPT_MASK) for error in SCRIPT_ERRORS.values() for example in error.examples]
# With its text kept, a provider is under these rules alone.
POLICY = Policy(keep_provider_text=("helm",))
# At the very start of a log, a field of several lines would be taken for a provider's.
ABOVE = "2026-01-02T03:04:05.000Z [INFO]  Starting\n"
RELAY = "2026-01-02T03:04:05.000Z [DEBUG] provider.terraform-provider-helm_v3.0.2_x5: "
IN_JSON = '{{"@level":"debug","@message":"{}","@module":"provider.terraform-provider-helm_v3.0.2_x5"}}\n'.format
YAML_SCALARS = [
    "client_secret: «|»\n  «a b»\n\n    «c»\nother: 1\nscript: |\n  echo hello\n",
    "db:\n  - password: «>- # rotated»\n      «abc»\n    user: app\n  - token: «|2+»\n  - name: x\n",
    '"api_key": | \n  «abc»\n2026-01-02T03:04:05.000Z [INFO]  next:\n  kept\n',
    "  values=\n  | password: «|»\n  |   «abc»\n  |\n  |   «def»\n  | port: 1\n   tf_rpc=Apply\n",
    "│ token: «|-»\n│   «abc»\n│\n│ Error: no\n",
    "      + password: «|»\n      +   «new»\n      -   «old»\n        port: 1\n",
    f"{RELAY}password: «|»\n{RELAY}  «abc»\n2026-01-02T03:04:05.000Z [TRACE] other\n{RELAY}  «def»\n{RELAY}panic: no\n",
    "".join(map(IN_JSON, ["password: «\\u003e»", "  «abc»", "", "  «def»", "port: 1"])),
    IN_JSON(r"a:\n  token: «\u003e-»\n    «a \"b\" \\n c\n\n      d»\n  port: 1"),
    IN_JSON(r"values=\"token: «|»\\r\\n  «abc\\r\\n  def\\r»\\nport: 1\""),
    "secrets:\n  stripe: «abc»\n  db:\n    admin: «a b»\n  more:\n  - «def»\nport: 1\n",
    "db:\n  password:\n    «abc»\n  user: app\n",
    "Error: could not refresh the token:\n  connection refused\n",
    IN_JSON(r"a:\n  tokens:\n    «ci: abc\n    cd: def»\n  port: 1"),
    r'values="password: «|»\n  «abc»" tf_rpc=Apply' + "\n",
]
MANY_LINES += [(example, SECRET_MASK) for example in YAML_SCALARS]
DUMPS = [(start.example, BODY_MASK) for start in DUMP_STARTS.values()]


def unmarked(example):
    return re.sub("[«»]", "", example)


def masked(example, mask):
    return re.sub("«.*?»", mask.decode(), example)


@pytest.fixture
def without_entropy(monkeypatch):
    """It would hide that a rule for a token's shape has failed."""
    monkeypatch.setattr("tflogs.redact.masking.find_random_tokens", lambda *_: ())


@pytest.mark.usefixtures("without_entropy")
@pytest.mark.parametrize(("example", "mask"), ONE_LINE + MANY_LINES + DUMPS)
def test_example_loses_its_secrets_and_nothing_else(example, mask):
    assert redact_text(ABOVE + unmarked(example), POLICY) == ABOVE + masked(example, mask)


@pytest.mark.parametrize(("example", "mask"), ONE_LINE + MANY_LINES + DUMPS)
def test_second_pass_changes_nothing(example, mask):
    assert redact_text(ABOVE + masked(example, mask), POLICY) == ABOVE + masked(example, mask)


@pytest.mark.usefixtures("without_entropy")
@pytest.mark.parametrize(("example", "mask"), [case for case in ONE_LINE if not case[0].startswith('{"@')])
def test_example_in_a_json_record_is_masked_and_the_record_stays_json(example, mask):
    record = json.dumps({"@level": "info", "@message": unmarked(example), "@module": "provider"}, separators=(",", ":"))
    assert json.loads(redact_text(record, Policy())) == {
        "@level": "info",
        "@message": masked(example, mask),
        "@module": "provider",
    }


@pytest.mark.usefixtures("without_entropy")
@pytest.mark.parametrize("example", [one for rule in SECRET_RULES.values() for one in rule.examples if "«" in one])
def test_example_is_masked_on_a_later_line_of_a_json_records_message(example):
    message = f"Refused\n{example}"
    record = json.dumps({"@level": "info", "@message": unmarked(message)}, separators=(",", ":"))
    assert json.loads(redact_text(record, Policy()))["@message"] == "Refused\n" + redact_text(
        unmarked(example), Policy()
    )


@pytest.mark.parametrize("example", [*(one.example for one in QUOTATIONS.values()), "password: «a b»"])
def test_an_error_is_masked_in_each_member_that_repeats_it(example):
    def record(text):
        members = {"@level": "error", "@message": text, "diagnostic": {"summary": text, "detail": text}}
        return json.dumps(members, separators=(",", ":"))

    assert redact_text(record(unmarked(example)), Policy()) == record(redact_text(unmarked(example), Policy()))


def test_a_value_that_begins_like_a_field_is_masked_far_into_a_line():
    assert "sunflower" not in redact_text(f'{ABOVE}{{"a":"{"b " * 3000}","password":" c=sunflower"}}\n', Policy())


def test_a_list_of_configurations_in_json_masks_nothing_below_it():
    below = 'Error: no\n{\n  "code": "QuotaExceeded"\n}\n'
    assert redact_text(f'{ABOVE}[\n  {{\n    "configuration": {{\n    }}\n  }}\n]\n{below}', Policy()).endswith(below)


def test_a_rule_that_begins_between_two_members_leaves_a_json_record_whole():
    record = '{"@level":"info","plan":{"format_version":"1.2","terraform_version":"1.9.0","a":1}}'
    assert json.loads(redact_text(record, Policy()))["@level"] == "info"


def test_a_quoted_secret_is_masked_to_its_end_however_it_is_escaped():
    values = ["".join(letters) for length in range(1, 7) for letters in product('a"\\', repeat=length)]
    lines = "".join(f"password={json.dumps(value)} next\n" for value in values)
    assert redact_text(lines, Policy()) == 'password="[REDACTED]" next\n' * len(values)


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_no_known_value_masks_a_part_of_a_name(name):
    line = f"Error: at {name.example}" + "(0x1)" * name.example.endswith("Open")
    parts = set(re.findall(r"[A-Za-z]{6,}|2026-01", name.example))
    assert parts
    assert redact_text(line, Policy(known_values=tuple(parts))) == line


@pytest.mark.parametrize("slash", ["/", "\\\\"])
def test_a_folder_that_is_named_like_a_secret_does_not_hide_the_provider_below_it(slash):
    below = "/providers/example.test/acme/db/1.2.0/linux_amd64/terraform-provider-db_v1.2.0".replace("/", slash)
    masked = f"plugin process exited: plugin=/ci/secrets:[REDACTED]{below} id=7"
    assert redact_text(masked.replace("[REDACTED]", "prod"), Policy()) == masked == redact_text(masked, Policy())


def test_a_yaml_scalar_that_never_ends_does_not_mask_the_rest_of_the_log():
    assert redact_text("token: |\n" + "  line\n" * 2500, Policy()).count("line") == 500


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_prefix_is_removed(prefix):
    lines = ["2026-01-02T03:04:05.000Z [INFO]  Terraform version: 1.9.8", "", "\tmain.go:1 +0x1", "│ Error: no"]
    assert redact_text("".join(f"{prefix.example}{line}\n" for line in lines), Policy()).splitlines() == lines


def test_each_group_that_is_repeated_possessively_is_atomic():
    """Debian 12's Python gets the others wrong, and would leave part of a secret or take part of its line."""
    faults = []
    for path in (ROOT / "pipeline").rglob("*.py"):
        for line in path.read_text().splitlines():
            openers = []
            for token in re.findall(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?>|\(|\)[*+?]\+|\)", line):
                if token.startswith("("):
                    openers.append(token)
                elif token.startswith(")") and openers and openers.pop() != "(?>" and token != ")":
                    faults.append(line)
    assert faults == []


@pytest.mark.parametrize("margin", ["│ ", ""], ids=["in a box", "without colour"])
@pytest.mark.parametrize(
    "opening",
    [
        ["Error running command 'a"],
        ["Program: /bin/sh", "Error Message: a"],
        ["to execute the command.", "", "Command: a"],
        ["Stderr:", "-------"],
    ],
    ids=lambda opening: opening[0],
)
def test_a_script_of_any_length_is_left_out_and_one_that_is_cut_ends_at_terraforms_next_line(opening, margin):
    quotation = "".join(f"{margin}{line}\n" for line in [*opening, *["login sunflower7"] * 20_000])
    after = "\nApply complete!\nkept\n"
    stored = redact_text(quotation + after, Policy())
    assert (stored.count("sunflower7"), stored.endswith(after)) == (0, True)


@pytest.mark.parametrize("example", [example for example, _mask in ONE_LINE if not example.startswith('{"@')])
def test_a_message_that_ends_where_its_secret_would_begin_leaves_the_log_whole(example):
    message = example.partition("«")[0].removesuffix('"').removesuffix("\\")
    record = json.dumps({"@level": "error", "@message": message, "@module": "provider"}, separators=(",", ":"))
    first, stored, last = redact_text(f"{ABOVE}{record}\npassword=abc123\n", Policy()).splitlines(keepends=True)
    assert (first, json.loads(stored)["@module"], "abc123" in last) == (ABOVE, "provider", False)


@pytest.mark.parametrize("detail", ["expected length of password to be 8, got ", "Invalid password ", "password: "])
def test_a_field_that_ends_where_its_secret_would_begin_leaves_the_log_whole(detail):
    log = f'{ABOVE}{ABOVE[:-1]}: diagnostic_detail="{detail}" diagnostic_summary="Expected 200, got Forbidden"\n'
    assert redact_text(log + "password=abc123\n", Policy()) == log + "password=[REDACTED]\n"


@pytest.mark.parametrize(
    "example",
    ['Error: {"note":"created by terraform","password":"«hunter2»"}', "Error: created by ci.example?token=«hunter2»"],
)
def test_ordinary_words_like_a_goroutines_creator_shield_no_secret(example):
    assert redact_text(unmarked(example), Policy()) == masked(example, SECRET_MASK)
