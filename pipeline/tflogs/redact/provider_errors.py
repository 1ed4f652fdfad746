"""The errors in which a provider quotes its input, even if that is marked sensitive."""

from typing import NamedTuple

from tflogs.redact.blocks import FIELD_LINE, NO_FIELD_LINE, Block
from tflogs.redact.console import CONSOLE_LINE, PLACE_IN_CONFIGURATION, RECORD_HEADER
from tflogs.redact.normalize.terragrunt import MESSAGE_START
from tflogs.redact.rules import Rule
from tflogs.redact.syntax import BAR, BOX_MARGIN, QUOTED, VALUE_MASK


class Quotation(NamedTuple):
    """Words after which an error has only input, to its end and over any number of lines."""

    trigger: str
    kept: str  # what stands between the trigger and the input
    example: str
    wrapped: str = "(?!)"  # the start of `kept`, if an error box has broken the line there


_YAML_LINE = r"(?> yaml:)?+(?> line \d++:)?+"
_SETTING_NAME = r' \\*"[^"\n]{1,300}"'

QUOTATIONS = {
    "setting that Helm cannot parse": Quotation(
        "[Ff]ailed parsing key",
        f"{_SETTING_NAME} with value",
        'Failed parsing key "auth.my login" with value «a,b: key "b" has no value»',
        wrapped=f"(?:{_SETTING_NAME}(?: with)?)?$",
    ),
    "values that Helm cannot parse": Quotation(
        r"---(?:>|\\u003e) error (?:converting YAML to JSON|unmarshaling JSON):",
        _YAML_LINE,
        '---> error converting YAML to JSON: yaml: line 1: «did not find expected key {"login": "abc"»',
    ),
    "document that kubectl cannot parse": Quotation(
        "Error parsing yaml document:", _YAML_LINE, "Error parsing yaml document: yaml: line 8: «bad key login: abc»"
    ),
    "object without a kind or a version": Quotation(
        "Object '(?:Kind|apiVersion)' is missing in", "", """Object 'Kind' is missing in «'{"login":"abc"}'»"""
    ),
    "template that is no YAML": Quotation(
        "contains an invalid YAML:", r"(?> \[\d++:\d++\])?+", "contains an invalid YAML: [2:6] «bad value login: abc»"
    ),
    # Only where the limit has four digits or more: what must be shorter is a name as a rule, and stays.
    "script or document that is too long": Quotation(
        r"to be in the range \(\d+ - \d{4,9}\), got",
        "",
        "expected length of user_data to be in the range (0 - 16384), got «echo abc»",
    ),
    "script or key that the SDK finds not in base64": Quotation(
        "to be a base64 string, got", "", 'expected "custom_data" to be a base64 string, got «echo abc»'
    ),
    "object that Kubernetes cannot decode": Quotation(
        r"error found in #\d+ byte of",
        "",
        'error found in #10 byte of «...|abc"}}|..., bigger context ...|"a":"abc"|...»',
    ),
    "request whose answer Databricks' SDK cannot read": Quotation(
        "Request log", r":(?=$|\\)", r'Request log:\n«POST /api\n> {"login": "abc"}»'
    ),
    "settings that Talos does not know": Quotation(
        "unknown keys found",
        " during decoding:",
        r"unknown keys found during decoding:\n«files:\n  - content: abc»",
        wrapped="(?: during)?$",
    ),
    "plain value in a file of sops": Quotation(
        "not decrypt value",
        ": Input string",
        "Could not decrypt value: Input string «abc does not match»",
        wrapped=":(?: Input)?$",
    ),
    "line that sops cannot parse": Quotation("invalid dotenv input line:", "", "invalid dotenv input line: «abc»"),
    "document that is no JSON, or a value of another such type": Quotation(
        "Given Value:", "", 'Given Value: «{"login":"abc",}»'
    ),
    "environment that is too large for Lambda": Quotation(
        "String measured:", "", 'exceeded the 4KB limit. String measured: «{"LOGIN":"abc"}»'
    ),
}

# Docker's error begins with its input, and tells why only at that input's end, which may be many lines on.
_NO_BASE64 = "' is not base64"
_END_OF_INPUT = rf"{_NO_BASE64}(?: decodeable|$|[%\\])"  # the line may be broken there
_CONSOLES_ERROR = "(?:^ ?|[^a-z,] |[^ A-Za-z])Error: "  # behind any prefix, but not within a sentence
# After a single quote, this tells input from a name, which another quote closes.
_IS_INPUT = rf"""(?! is not base64|[^'\n]*+'$)(?=(?>[^'\n]++|'(?![ :,.)"])){{0,100}}+(?:$|{_END_OF_INPUT}))"""
_LINE_OF_INPUT = f"{BOX_MARGIN}(?!{_NO_BASE64})(.+?)(?={_NO_BASE64}|$)"

PROVIDER_ERROR_RULES = {
    **{
        name: Rule(one.trigger, rf"{one.kept}(?: |\\++n)(.+)", (one.example,), mask=VALUE_MASK)
        for name, one in QUOTATIONS.items()
    },
    "data that is not in base64": Rule(
        r' \(\\?"',
        rf"{QUOTED}\) (?:[\w.-]{{1,253}}: )?must be (?:a )?base64",
        (
            'password ("«abc»") password: must be a base64-encoded string',
            '"user_data_base64" ("«echo abc»") must be base64-encoded',
            'the zone ("eu") must be free',
        ),
        mask=VALUE_MASK,
        starts_after=b" (",
    ),
    "data that is not in base64, in single quotes": Rule(
        _END_OF_INPUT,
        f"(.{{1,1000}}?){_END_OF_INPUT}",
        ("Error: '«a' b»' is not base64 decodeable", "reading 'web': 403: field 'data' is not base64 encoded"),
        mask=VALUE_MASK,
        starts_after=b"'",
    ),
    "input with which an error begins": Rule(
        rf"""(?:{_CONSOLES_ERROR}|" error: |(?:summary|detail)(?:=|": ?)"|^ +\| )'""",
        f"{_IS_INPUT}(.+?)(?={_NO_BASE64}|$)",
        (
            "Error: '«the first of several lines»",
            "Error: '« export LOGIN='abc';»",
            """vertex "docker_secret.a" error: '«it's abc»' is not base64 decodeable""",
            "[prod] Error: '«abc»",
            "Error: 'zone' can't be empty",
            "Error: 'user's name' is required",
            "│ No user, unexpected error: 'Access denied for",
        ),
        mask=VALUE_MASK,
    ),
    "rest of a statement that MySQL or SQL Server cannot parse": Rule(
        "syntax (?:to use )?near '",
        r"(.+?)(?=' at line \d|'\.(?!\w)|$)",
        ("the right syntax to use near '«BY 'abc' REQUIRE NONE»' at line 1", "mssql: Incorrect syntax near '«abc»'."),
        mask=VALUE_MASK,
    ),
    "request whose signature Alibaba Cloud refuses": Rule(
        "(?:GET|POST)(?:&|\\\\u0026)%2F",
        r"(?:&|\\u0026)([^\s\"\\\[]++)",
        ("server string to sign is:POST&%2F&«Action%3DCreate%26Login%3Dabc» RequestId: 1",),
        mask=VALUE_MASK,
    ),
    "value that YAML takes for a reference": Rule(
        "unknown anchor '", r"([^']{1,300}+)", ("yaml: unknown anchor '«abc»' referenced",), mask=VALUE_MASK
    ),
    "patch that Kubernetes has refused, inside a string": Rule(
        "error when applying patch:",
        r"\\++n(.+?)(?=\\++nto:\\|$)",
        (r'error when applying patch:\n«{"data":{"a":"abc\n"}}»\nto:\nName: "a"',),
        mask=VALUE_MASK,
    ),
}

_ANY_TRIGGER = f"(?:{'|'.join(one.trigger for one in QUOTATIONS.values())})"
# A block's opener does not know which of them it follows, so it looks back at the trigger's last character.
_QUOTES_INPUT = "|".join(f"(?<={one.trigger[-1]})(?:{one.kept}(?: |$)|{one.wrapped})" for one in QUOTATIONS.values())
# The input may have a line that reads like Terraform's own, but as a rule an indented one.
_TERRAFORMS_LINE = rf"(?!(?>[ \t]*+{BAR})?+  )(?:{CONSOLE_LINE})"

PROVIDER_ERROR_BLOCKS = {
    "rest of a provider's input on the console": Block(
        rf"^(?:\| | *[^ |\n]{{1,9}} )?(?:(?:Error:?|rpc error:|│) [^\n]*)?{_ANY_TRIGGER}",
        _QUOTES_INPUT,
        rf"^(?!{RECORD_HEADER}){BOX_MARGIN}(.+)",
        rf".*╵$|{PLACE_IN_CONFIGURATION}|{_TERRAFORMS_LINE}|{MESSAGE_START}|  diagnostic_\w+=$",
        10_000_000,
        '│ Failed parsing key "auth.login" with\n│ «value a,b: key "b" has no value»\n╵\nkept\n'
        "│ Error: no diff: ---> error converting YAML to JSON: yaml: line 3: «bad key auth:»\n│   «Warning: abc»\n│ \n"
        "2026-01-02T03:04:05.000Z [TRACE] a: b\n│  «bad: 1»\n│ \n│   with helm_release.a,\n│ kept\n╵\n"
        '│ failed parsing key "id_rsa": it is\n│ empty\n',
        mask=VALUE_MASK,
    ),
    "rest of a provider's input in a field": Block(
        rf"^ +\| [^\n]*{_ANY_TRIGGER}",
        _QUOTES_INPUT,
        FIELD_LINE,
        NO_FIELD_LINE,
        10_000_000,
        "  diagnostic_detail=\n  | ---> error converting YAML to JSON: yaml: line 3: «bad key auth:»\n"
        "  | «  login: abc»\n   tf_rpc=ApplyResourceChange\n",
        mask=VALUE_MASK,
    ),
    "rest of a provider's input in a record of the core": Block(
        rf'(?:" error|, err): [^\n]*{_ANY_TRIGGER}',
        _QUOTES_INPUT,
        "(.+)",
        f"{RECORD_HEADER}|{_TERRAFORMS_LINE}",
        10_000_000,
        '2026-01-02T03:04:05.000Z [ERROR] vertex "helm_release.a" error: failed parsing key "a" with value «b»\n'
        '«c,d, key "d" has no value»\nError: after\n',
        mask=VALUE_MASK,
    ),
    "input with which an error begins, and its repeat in the detail, on the console": Block(
        f"{_CONSOLES_ERROR}'",
        f"{_IS_INPUT}|.{{1,1000}}?{_END_OF_INPUT}",
        rf"^(?!{RECORD_HEADER}|{PLACE_IN_CONFIGURATION}){_LINE_OF_INPUT}",
        f".*╵$|{_TERRAFORMS_LINE}|{MESSAGE_START}",
        10_000,
        "│ Error: '«a»\n│ «b»' is not base64 decodeable\n│ \n│   with docker_secret.a,\n│ \n│ «'a»\n"
        "│ ' is not base64 decodeable\n╵\nkept\n",
        mask=VALUE_MASK,
    ),
    "rest of the input with which an error begins, in a field": Block(
        r"^ +\| '",
        f"{_IS_INPUT}(?!.{{0,1000}}{_NO_BASE64})",
        f"^{_LINE_OF_INPUT}",
        NO_FIELD_LINE,
        10_000,
        "  diagnostic_detail=\n  | '«a»\n  | «b»\n  | ' is not base64 decodeable\n   tf_rpc=ValidateResourceConfig\n",
        mask=VALUE_MASK,
    ),
    "rest of the input with which an error begins, in a record of the core": Block(
        "\" error: '",
        f"{_IS_INPUT}(?!.{{0,1000}}{_NO_BASE64})",
        f"^{_LINE_OF_INPUT}",
        f"{RECORD_HEADER}|{_TERRAFORMS_LINE}",
        10_000,
        "vertex \"docker_secret.a\" error: '«a»\n«b»' is not base64 decodeable\nError: after\n",
        mask=VALUE_MASK,
    ),
    "patch that Kubernetes has refused": Block(
        "error when applying patch:$",
        "",
        rf"^{BOX_MARGIN}(\{{.+)",
        RECORD_HEADER,
        1,
        '│ Error: error when applying patch:\n│ «{"data":{"a":"abc"}}»\n│ to:\n',
        mask=VALUE_MASK,
    ),
}
