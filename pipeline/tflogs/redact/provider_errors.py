"""The errors in which a provider quotes its input, even if that is marked sensitive."""

from tflogs.redact.blocks import FIELD_LINE, NO_FIELD_LINE, Block
from tflogs.redact.console import CONSOLE_LINE, RECORD_HEADER
from tflogs.redact.normalize.terragrunt import MESSAGE_START
from tflogs.redact.rules import Rule
from tflogs.redact.syntax import BOX_MARGIN, QUOTED, VALUE_MASK

# Helm's provider has these words in an error's detail. Before version 3, they are its summary.
_BAD_SETTING = "[Ff]ailed parsing key"
_BAD_VALUES = r"---(?:>|\\u003e) error (?:converting YAML to JSON|unmarshaling JSON):"
_HELM_ERROR = f"(?:{_BAD_SETTING}|{_BAD_VALUES})"
# An error box wraps at any space.
_QUOTES_INPUT = r'(?<=:)|$| "[^"\n]{1,300}"(?: with(?: value|$)|$)'
_PLACE_IN_CONFIGURATION = rf"{BOX_MARGIN}(?:with \S++(?<=,)$|on .{{1,300}} line \d+, in )"

PROVIDER_ERROR_RULES = {
    "setting that Helm cannot parse": Rule(
        _BAD_SETTING,
        r' \\*"\S{1,300}" with value (.+)',
        (
            'Failed parsing key "auth.login" with value «a,b: key "b" has no value»',
            'failed parsing key "id_rsa": it is empty',
        ),
        mask=VALUE_MASK,
    ),
    "values that Helm cannot parse": Rule(
        _BAD_VALUES,
        r"(?> yaml:)?+(?> line \d++:)?+ (.+)",
        (
            '---> error converting YAML to JSON: yaml: line 1: «did not find expected key {"login": "abc"»',
            "---> error unmarshaling JSON: «cannot unmarshal string into Go value of type map abc»",
        ),
        mask=VALUE_MASK,
    ),
    "data that Kubernetes wants in base64": Rule(
        r' \(\\?"',
        rf"{QUOTED}\) [\w.-]{{1,253}}: must be ",
        ('password ("«abc»") password: must be a base64-encoded string', 'the zone ("eu") is full: must be free'),
        mask=VALUE_MASK,
        starts_after=b" (",
    ),
}

PROVIDER_ERROR_BLOCKS = {
    "rest of Helm's input on the console": Block(
        rf"^(?:\| | *[^ |\n]{{1,9}} )?(?:Error: )?{_HELM_ERROR}",
        _QUOTES_INPUT,
        rf"^(?!{RECORD_HEADER}){BOX_MARGIN}(.+)",
        rf".*╵$|{_PLACE_IN_CONFIGURATION}|{CONSOLE_LINE}|{MESSAGE_START}",
        10_000_000,
        '│ Failed parsing key "auth.login" with\n│ «value a,b: key "b" has no value»\n╵\nkept\n'
        "│ Error: ---> error converting YAML to JSON: yaml: line 3: «bad key auth:»\n│   «login: abc»\n│ \n"
        "2026-01-02T03:04:05.000Z [TRACE] a: b\n│  «bad: 1»\n│ \n│   with helm_release.a,\n│ kept\n╵\n"
        '│ failed parsing key "id_rsa": it is\n│ empty\n',
        mask=VALUE_MASK,
    ),
    "rest of Helm's input in a field": Block(
        rf"^ +\| {_HELM_ERROR}",
        _QUOTES_INPUT,
        FIELD_LINE,
        NO_FIELD_LINE,
        10_000_000,
        "  diagnostic_detail=\n  | ---> error converting YAML to JSON: yaml: line 3: «bad key auth:»\n"
        "  | «  login: abc»\n   tf_rpc=ApplyResourceChange\n",
        mask=VALUE_MASK,
    ),
    "rest of Helm's input in a record of the core": Block(
        rf'(?:" error|, err): {_HELM_ERROR}',
        _QUOTES_INPUT,
        "(.+)",
        f"{RECORD_HEADER}|{CONSOLE_LINE}",
        10_000_000,
        '2026-01-02T03:04:05.000Z [ERROR] vertex "helm_release.a" error: failed parsing key "a" with value «b»\n'
        '«c,d, key "d" has no value»\nError: after\n',
        mask=VALUE_MASK,
    ),
}
