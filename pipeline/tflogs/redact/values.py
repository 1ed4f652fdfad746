"""The places where Terraform itself quotes a value. The value goes; addresses, files and lines stay."""

from tflogs.redact.blocks import Block
from tflogs.redact.console import CONSOLE_LINE, CONSOLE_LINES, END_OF_PARAGRAPH, PLACE_IN_CONFIGURATION, RECORD_HEADER
from tflogs.redact.normalize.terragrunt import MESSAGE_START
from tflogs.redact.plans import PLAN_BLOCKS
from tflogs.redact.rules import Rule
from tflogs.redact.syntax import (
    BAR,
    BOX_MARGIN,
    IN_STRING,
    JSON_VALUE_MASK,
    QUOTED,
    VALUE_MASK,
    WORD,
    inside_quotes,
    quoted,
    within_argument,
)

_SETTING = r"[\w.-]{1,200} ?="
# The first line of a block has only names.
_NO_BLOCK_START = r'(?!\s*+[\w-]++(?> \\?"[\w./-]++\\?")*+ \{\}?(?:$|"))'
_REST = r"([^\n]++)"  # of the line; in a JSON record, a mask ends with its string
# A string or a long number in a line of indented JSON, less its key.
_JSON_VALUE = rf'^ ++(?>"{IN_STRING}": )?+(?:"({IN_STRING})|(-?\d[\d.]{{4,}}+))'
_FUNCTION_ERROR = r'(?:Invalid value for|Call to function) "[\w:]{1,80}" (?:parameter|failed):'
# The core's own words for a provider that died in a function. An error box wraps at any space.
_NO_ANSWER = r"Plugin(?: did|$)"
# Go's own errors follow these, and they give the argument without quotes.
_BEFORE_BARE_ARGUMENT = (
    r'Call to function "(?:file\w*|cidr\w+|replace|timeadd|uuidv5)" failed:|\w" parameter: (?:open|invalid regexp)'
)
# Terragrunt, and Terraform before 0.15, put no double quotes around the argument that follows these.
_BEFORE_OLD_ARGUMENT = r'parameter: no file exists at|"base64decode" failed: failed to decode base64 data'
_OLD_ARGUMENT = "(.+?)(?=; this|$)"
# These records repeat whole errors. They do not say if a function is a provider's, which can word its error in any way.
_REPEATS_ERRORS = r"failed expanding dynamic subgraph: |evalCheckRule: |check rule evaluation failed: "
_UP_TO_FUNCTION_ERROR = ".{0,300}?" + _FUNCTION_ERROR.replace('"', r'\\?"') + f" (?!{_NO_ANSWER})"
_BEFORE_ANSWER = r'(?:\] |")(?:(?:GET|UPLOAD|DELETE) STATE|(?:UN)?LOCK), [\w ]{3,30}: '
_INNER_BAR = rf"(?:{BAR} )? {{4}}{BAR}"  # of the values below a diagnostic's source
_ABOVE_SOURCE = r" line \d+(?::|, in [^\n]*:)$"
_ABOVE_VALUES = r"(?:────────|\|-{16}|(?:ÔöÇ){4}|(?:â”€){4}|(?:ΓöÇ){4})$"
_SHOWN_VALUE = rf" (?:is|as) (?:{QUOTED}|(\d{{5,}}+))"
_BAD_VAR = "The given -var option"
_SAVED_PLAN = "when applying a saved plan"


def _last_argument(backslashes: int) -> str:
    """Returns a pattern for the rest of a Go list of strings, whose quotes follow so many backslashes."""
    quote, inside = rf'\\{{{backslashes}}}"', inside_quotes(backslashes)
    return rf"(?>{quote}{inside}{quote}, ){{1,100}}+{quote}({inside})(?:{quote}[}}*]|$)"


def _rule(trigger: str, pattern: str, *examples: str) -> Rule:
    return Rule(trigger, pattern, examples, mask=VALUE_MASK)


def _last_member(trigger: str, record_type: str, example: str) -> Rule:
    """Returns the rule for a whole object in a record of `-json` output, after which only the record's type follows."""
    return Rule(trigger, rf'(\{{.*?)(?=,"type":"{record_type}"\}}|$)', (example,), mask=JSON_VALUE_MASK)


VALUE_RULES = {
    "string of the type system": _rule(
        r"cty\.(?:StringVal|MustParseNumberVal)\(|\.StringPrefixFull\(",
        QUOTED,
        '- .url: planned value cty.UnknownVal(cty.String).Refine().StringPrefixFull("«https://a/b»").NewValue()',
        '- .user_data: planned value cty.StringVal("«a1»") does not match config value cty.StringVal("«a \\"b\\"»")',
        '- .password: was cty.StringVal("«old»"), but now cty.False',
    ),
    "string of the plugin framework": _rule(
        r"tftypes\.String(?:<|\\u003c)|StringValue\{state:0x2, value:",
        QUOTED,
        'Plan: tftypes.Object["pin":tftypes.String]<"pin":tftypes.String<"«abc»">>, not tftypes.String<null>',
        'basetypes.StringValue{state:0x2, value:"«abc»"}',
    ),
    "number of the type system": _rule(
        r"cty\.Number(?:U?Int|Float)Val\(", r"([\d.e+-]{5,}+)", "cty.NumberIntVal(«80417»)"
    ),
    "value in a JSON diagnostic": _rule(
        r'"statement": ?"(?:is|as) ',
        rf"(?:{QUOTED}|(\d{{5,}}+)|(?=[{{\[](?!value ))({IN_STRING}))",
        r'{"@level":"error","values":[{"traversal":"var.login","statement":"is \"«abc»\""}]}',
        r'{"@level":"error","values":[{"traversal":"output.a","statement":"is «{\n  \"login\": \"abc\"\n}»"}]}',
    ),
    "source lines in an error that another program logs as a string": _rule(
        r" line \d+(?::|, in [^\n]{1,200}:)\\+n +\d+: ",
        r"(.+?)(?=(?<!\\)\\++n\\++n|$)",
        r'{"error":"Error: no\n\n  on main.tf line 9, in locals:\n   9: «a = \"abc\"\n  10: b = 1»\n\nIt is kept."}',
    ),
    "source in a JSON diagnostic": _rule(
        r'"snippet":\{',
        rf'"context":(?:null|"{IN_STRING}"),"code":"{_NO_BLOCK_START}({IN_STRING})',
        r'{"@level":"error","snippet":{"context":null,"code":"«login = \"abc\"»","start_line":1}}',
        r'{"@level":"error","snippet":{"context":null,"code":"« login=\"abc\"»","start_line":1}}',
    ),
    "old and new value in a 0.11 diff": _rule(
        r"ResourceAttrDiff\{",
        rf"Old:{QUOTED}, New:{QUOTED}(?:, NewComputed:\w+, NewRemoved:\w+, NewExtra:{QUOTED})?",
        '"size":*terraform.ResourceAttrDiff{Old:"«old»", New:"«new»", NewComputed:false',
    ),
    "new value in a 0.11 plan": _rule(r'" => ', rf'(?!\\*"(?:<|\\u003c)computed){QUOTED}', 'user_data: "" => "«abc»"'),
    "state of an attribute of any type": _rule(
        r"ignoring dynamic block: ",
        _REST,
        'UpgradeResourceState: ignoring dynamic block: «map[string]interface {}{"type":"string", "value":"abc"}»',
    ),
    "what base64decode made": _rule(
        r"provided string is not valid UTF-8: ",
        _REST,
        "the result of decoding the provided string is not valid UTF-8: «[97 98 255]»",
    ),
    "what base64decode was given": _rule(r"decode base64 data ", QUOTED, 'failed to decode base64 data "«abc»"'),
    "headers from the http backend": _rule(
        r"HTTP re(?:quest|sponse) headers: ", _REST, 'HTTP response headers: «{"X-Session":["abc"]}»'
    ),
    "answer to the http backend": _rule(
        _BEFORE_ANSWER, _REST, '[DEBUG] LOCK, Forbidden: «{"login":"abc"}»', "Error: must be ALLOW, BLOCK, or COUNT: no"
    ),
    "the sides of a test's comparison": _rule(
        r'"[lr]hs":', QUOTED, '{"@level":"error","test_assertion_expr":{"lhs":"«abc»","rhs":"«abd»"}}'
    ),
    "the sides of OpenTofu's comparison": Rule(
        r'\},"difference":',
        r'(\{"(?:before|after).*?)(?=\},"type":"diagnostic"\}|$)',
        ('{"@level":"error","diagnostic":{"snippet":{},"difference":«{"before":"a","after":1}»},"type":"diagnostic"}',),
        mask=JSON_VALUE_MASK,
    ),
    "plan or state of a verbose test": _last_member(
        r',"test_(?:plan|state)":',
        "test_(?:plan|state)",
        '{"@level":"info","test_state":«{"outputs":{"a":{"value":"abc"}}}»,"type":"test_state"}',
    ),
    "resource that a query has found": _last_member(
        r',"list_resource_found":',
        "list_resource_found",
        '{"@level":"info","list_resource_found":«{"resource_object":{"a":"abc"}}»,"type":"list_resource_found"}',
    ),
    "outputs in JSON": _last_member(
        r'[\dZ]","outputs":',
        "outputs",
        '{"@level":"info","@timestamp":"2026-01-02T03:04:05Z","outputs":«{"a":{"value":"abc"}}»,"type":"outputs"}',
    ),
    "configuration generated for an import": _rule(
        r'"generated_config":',
        QUOTED,
        r'{"@level":"info","change":{"generated_config":"«resource \"a_b\" \"c\" {\n  login = \"abc\"\n}»"}}',
    ),
    "state or plan in one line": _rule(
        r'version\\?":(?:\\?"[\d.]{3,5}\\?"|4),\\?"terraform_version\\?":\\?"[\w.+-]{1,30}\\?",',
        _REST,
        '{"format_version":"1.0","terraform_version":"1.15.5",«"values":{"outputs":{"a":{"value":"abc"}}}}»',
        '{"version":4,"terraform_version":"1.11.5",«"serial":1,"outputs":{"a":{"value":"abc"}}}»',
    ),
    "arguments in a function's error, inside a string": _rule(
        r'(?:Invalid value for|Call to function) \\"[\w:]{1,80}\\" (?:parameter|failed): ',
        rf'(?>[^"\\]*+\\"({inside_quotes(1)})(?:\\")?)?+' * 6,
        r'{"@level":"error","detail":"Invalid value for \"v\" parameter: cannot use \"«a»\" as \"«b»\".","a":"b"}',
    ),
    "key that two items share": _rule(
        r"items produced the key ", QUOTED, "Two different items produced the key \"«abc»\" in this 'for' expression."
    ),
    "variable that differs from a saved plan, inside a string": _rule(
        _SAVED_PLAN,
        rf' file, [^"]{{1,200}}? specifies (?:{QUOTED}|.{{1,100}}?) as the value [a-z ]{{1,40}}value (?:{QUOTED})?',
        'when applying a saved plan file, because it does. The saved plan specifies "«a»" as the value whereas during '
        'apply the value "«b»" was set by a CLI argument.',
    ),
    "-var without a name, inside a string": _rule(
        _BAD_VAR, f" {QUOTED}", r'{"@level":"error","detail":"The given -var option \"«abc»\" is wrong.","a":"b"}'
    ),
    "bare argument in a function's error": _rule(
        _BEFORE_BARE_ARGUMENT.replace('"', r'\\?"'),
        f" {_REST}",
        'Call to function "cidrhost" failed: «invalid CIDR address: abc.»',
    ),
    "path of a file that a function has missed": _rule(
        "parameter: no file exists at ",
        rf'(?!\\*"){_OLD_ARGUMENT}',
        'Invalid value for "path" parameter: no file exists at «/a/b;c d»; this function works only with files',
        "Error: reading the key: no file exists at /a/b: permission denied",
    ),
    "function's error in a record of the core": _rule(
        _REPEATS_ERRORS,
        f"{_UP_TO_FUNCTION_ERROR}{_REST}",
        'failed expanding dynamic subgraph: Invalid function argument: Invalid value for "a" parameter: «stat abc.»',
        'evalCheckRule: ResourcePrecondition: Error in function call: Call to function "provider::a::b" failed: «abc.»',
        "failed expanding dynamic subgraph: Invalid count argument: It is not known yet.",
        'evalCheckRule: Error in function call: Call to function "provider::a::b" failed: Plugin did not respond',
    ),
    "outputs of a Terragrunt dependency in one line": _rule(
        "Retrieved output from ",
        r".{1,1000}? as json: (\{.+)",
        'Retrieved output from db/terragrunt.hcl as json: «{"a":{"type":"string","value":"abc"}} using s3 bucket»',
        'Error: cannot parse the body as json: {"a":1}: Too Many Requests',
    ),
    "error of a provider's function in JSON": _rule(
        r'"detail":"(?:Invalid value for|Call to function) ',
        rf'\\"[\w:-]++\\" \w++: (?!{_NO_ANSWER})({IN_STRING})(?=".*"called_as":"provider::)',
        r'{"@level":"error","detail":"Invalid value for \"a\" parameter: «no abc.»","called_as":"provider::a::b"}',
        r'{"@level":"error","detail":"Invalid value for \"a\" parameter: it is empty.","called_as":"one"}',
        r'{"@level":"error","detail":"Call to function \"a\" failed: Plugin did not","called_as":"provider::a::b"}',
    ),
    # It is not yet split into words, and can be quoted in any way. `CLI command args` repeats the words.
    "arguments in TF_CLI_ARGS": _rule(
        r"TF_CLI_ARGS\w* value: ",
        QUOTED,
        r'[INFO]  TF_CLI_ARGS_plan value: "«-var  a={\\\"b\\\":1} -lock=false»"',
        r'{"@level":"info","@message":"TF_CLI_ARGS value: \"«-var  a=b»\""}',
    ),
    "word that a variable file has in a value's place": Rule(
        r'" is not a valid (?:JSON|template)',
        r'([^\s"\\]++)\\*+" is not a valid ',
        ('│ "«abc»" is not a valid JSON keyword.', r'{"detail":"\"«abc»\" is not a valid template control keyword."}'),
        mask=VALUE_MASK,
        starts_after=b'"',
    ),
    "import id in the arguments": _rule(
        r'"import\\?", ',
        "|".join(map(_last_argument, (0, 1))),
        'CLI command args: []string{"import", "-lock=false", "random_password.db[\\"a\\"]", "«abc»"}',
        'CLI args: []string{"tofu", "import", "-parallelism", "1", "--var-file", "a\\", b", "a_b.c", "«a\\"b»"}',
    ),
    "id in the arguments of `state list`": _rule(
        r'"--?id\b',
        within_argument("id", "") + rf'|\\*", {QUOTED}',
        'CLI command args: []string{"state", "list", "-id=«abc»", "a_b.c"}',
        'CLI command args: []string{"state", "list", "--id", "«abc»", "a_b.c"}',
    ),
    "import id": _rule(
        r"\(import id |Importing from ID |\(imported from |exists with the id "
        r"|: import [^\s\[]+(?:\[[^\]\n]+\][^\s\[]*)* ",
        QUOTED,
        r'vertex "random_password.db (import id \"«abc»\")": starting visit',
        'random_password.db: Importing from ID "«abc»"...',
        'graphNodeImportState: import random_password.db["a b"] "«abc»" produced instance object',
        'While attempting to import an existing object to "a_b.c", no object exists with the id "«abc»".',
    ),
    "id in a line of progress": _rule(
        r" \[(?:id|name|identity)=|\.\.\. \(ID: |\ds \(ID: ",
        r'(?!\[value)([^\n]+?)(?=, \d[\dhms]* elapsed[\])]|[\])](?:$|"| \S{1,300}: | [A-Z\x80-\xff]| \d{4}[-/])|$)',
        'a_b.c: Refreshing state... [name=«{"login":"abc"}»]',
        "a_b.c: Refreshing state... [id=«abc»] a_b.d: Refreshing state... [id=«abd»] Error: the breaks are lost",
        "random_string.a: Refreshing state... [id=«abc»]",
        "random_string.a: Still modifying... [id=«a]c», 10s elapsed]",
    ),
    "id in JSON progress": _rule(
        r'"id_value":|"importing":\{"id":',
        QUOTED,
        '{"@level":"info","hook":{"id_value":"«abc»"}}',
        '{"@level":"info","change":{"importing":{"id":"«abc»"}}}',
    ),
    "-backend-config": _rule(
        r"-backend-config\b",
        within_argument("backend-config", _SETTING)
        + rf"|(?:\\*\",? |[ =]){quoted(_SETTING)}|[ =]{_SETTING}(?:{QUOTED}|({WORD}))",
        '[]string{"init", "-backend-config=key=«a b»", "-backend-config", "pin=«1»", "-backend-config=prod.hcl"}',
        '[]string{"init", "--backend-config=key=«a b»"}',
        "terraform init -backend-config=key=«abc» -backend-config 'pin=«a b»'",
    ),
}

VALUE_BLOCKS = {
    **PLAN_BLOCKS,
    "source lines": Block(
        _ABOVE_SOURCE,
        "",
        rf"^{BOX_MARGIN}\d++: {_NO_BLOCK_START}\s*+(.+)",
        rf"(?!{BOX_MARGIN}\d+:|{RECORD_HEADER})",
        1000,
        '│   on prod.tfvars line 1:\n│    1: «login = "abc"»\n│    2:   provisioner "file" {\n'
        "2026-01-02T03:04:05.000Z [TRACE] a: b\n│    3: «c = 1»\n│ \n│ 3: kept\n",
        mask=VALUE_MASK,
    ),
    "source in an indented JSON diagnostic": Block(
        r'  "snippet": \{$',
        "",
        rf'^ ++"code": "{_NO_BLOCK_START}({IN_STRING})',
        r" *\}",
        2,
        '  "snippet": {\n    "context": null,\n    "code": "«login = \\"abc\\"»",\n    "start_line": 1,\n'
        '    "values": [\n      {\n        "statement": "is \\"«abc»\\""\n      }\n    ]\n  }\n',
        mask=VALUE_MASK,
    ),
    "values below the source": Block(
        _ABOVE_VALUES,
        "",
        rf'\["{IN_STRING}"\]|(?=")(?:{QUOTED})|{_SHOWN_VALUE}',
        rf"{BOX_MARGIN}$",
        1000,
        '│     ├────────\n│     │ var.login is "«abc»"\n│     │ var.pin is «804170»\n'
        '│     │ var.b["key"] is "«abc»"\n│     │ var.c is "« login=abc»"\n'
        '│     │ var.a is null\n│ \n│ It is "odd".\n',
        mask=VALUE_MASK,
    ),
    "values below a test's diff, and objects": Block(
        _ABOVE_VALUES,
        "",
        rf"^{_INNER_BAR}(?:  ++(.+)|.*?{_SHOWN_VALUE})",
        rf"(?!{_INNER_BAR}|{BOX_MARGIN}$|{RECORD_HEADER})",
        10_000,
        '│     ├────────\n│     │ var.a is null\n│ \n│     │ output.a is {\n│     │     «"pin": 804170»\n'
        '│     │   «}»\n│     │ output.b is "«abc»"\n│ \n│ It is "odd".\n',
        mask=VALUE_MASK,
    ),
    "Terragrunt's source lines and values": Block(
        _ABOVE_SOURCE,
        "",
        rf"^{MESSAGE_START}?+ *+(?:\d++: {_NO_BLOCK_START}\s*+(.+)|(?>with )?+\S++{_SHOWN_VALUE})",
        rf"(?!{MESSAGE_START}?+ *+(?:\d++:|with |\S++ (?:as|set to) |[,.]? *$))",
        1000,
        "03:04:05.123 ERROR    on terragrunt.hcl line 5:\n03:04:05.123 ERROR     5: «inputs = local.a + 1»\n"
        '03:04:05.123 ERROR  with \n03:04:05.123 ERROR  local.a as "«abc»"\n03:04:05.123 ERROR  .\n'
        '03:04:05.123 ERROR  Unsuitable value: it is "odd".\n',
        mask=VALUE_MASK,
    ),
    "the diff of `fmt`": Block(
        r"^\+\+\+ new/",
        "",
        r"^(?!--- old/|\+\+\+ new/)[-+ ]\s*+(.+)",
        # Records can fall into the diff. But `fmt` starts no plugin, and a plugin's record can have indented lines.
        rf"(?![-+ @\\]|$|{RECORD_HEADER})|\d[^\]]{{1,50}}\] ++(?:provider|plugin)[.:]",
        10_000_000,
        '--- old/a.tfvars\n+++ new/a.tfvars\n@@ -1,2 +1,2 @@\n «a = "abc"»\n-«b="abc"»\n+«b = "abc"»\nb.tf\n- kept\n',
        mask=VALUE_MASK,
    ),
    "variable that differs from a saved plan": Block(
        _SAVED_PLAN,
        "$",
        "(?!)",
        rf".*╵$|{CONSOLE_LINE}",
        1000,
        '│ Warning: Ignoring variable when applying a saved plan\n│ \n│ The saved plan specifies "«a»\n'
        '│ «b»" as the value\n│ whereas the value "«c»" was set. Use\n│ ephemeral = true.\n"kept"\n',
        mask=VALUE_MASK,
        last=r".* true\.$",
        masks_strings=True,
    ),
    "-var without a name": Block(
        _BAD_VAR,
        ' "',
        "(?!)",
        rf".*╵$|{END_OF_PARAGRAPH}",
        1000,
        '│ The given -var option "«a»\n│ «b»" is not correctly specified. Must be a name and value\n'
        '│ separated by an equals sign, like -var="«key=value»".\n╵\n"kept"\n',
        mask=VALUE_MASK,
        masks_strings=True,
    ),
    "a test's diff": Block(
        r"(?:│|\|) (?:Diff|LHS|RHS): ?$",
        "",
        rf"^{_INNER_BAR} ++(.+)",
        rf"(?!{_INNER_BAR}|{RECORD_HEADER})",
        10_000,
        "│     │ Diff:\n│     │   «~ pin = 1 -> 2»\n│     │ \n│     │     «- a b»\n│ \n│     │ kept\n",
        mask=VALUE_MASK,
    ),
    "arguments in a function's error": Block(
        _FUNCTION_ERROR,
        "",
        "(?!)",
        END_OF_PARAGRAPH,
        1000,
        '│ Invalid value for "path" parameter: no file "«a»" exists at\n│ "«b \\" c»\n│ «d»\n'
        '2026-01-02T03:04:05.000Z [TRACE] vertex "a"\n│ «e»"; it must.\n│ \n│ It is "odd".\n'
        + '2026/01/02 03:04:05 [ERROR] eval: Invalid value for "v" parameter: cannot convert "«abc»" to number\n'
        * 2,
        mask=VALUE_MASK,
        masks_strings=True,
    ),
    # A provider can word it in any way, so all of it goes.
    "error of a provider's function": Block(
        "while calling provider::",
        "",
        rf"^(?!{RECORD_HEADER}|{_INNER_BAR}){BOX_MARGIN}(?>{_FUNCTION_ERROR} ?)?+(.+)",
        rf".*╵$|{BOX_MARGIN}(?:{_FUNCTION_ERROR} )?{_NO_ANSWER}|{CONSOLE_LINE}",
        10_000_000,
        '│     │ while calling provider::acme::parse(path)\n│     │ var.a is null\n│ \n│ Invalid value for "path" '
        "parameter: «stat»\n2026-01-02T03:04:05.000Z [TRACE] a: b\n│ «abc»\n│ \n│ «def.»\n╵\nkept\n"
        '    │ while calling provider::acme::parse(path)\n\nInvalid value for "path" parameter:\n«abc»\n\nError: kept\n'
        '    │ while calling provider::a::b(c)\n\nCall to function "provider::a::b" failed: Plugin did\nnot respond\n',
        mask=VALUE_MASK,
    ),
    "bare argument that an error box has wrapped": Block(
        _BEFORE_BARE_ARGUMENT,
        "",
        rf"^(?!{RECORD_HEADER}){BOX_MARGIN}(.+)",
        rf".*╵$|{PLACE_IN_CONFIGURATION}|{CONSOLE_LINE}|{MESSAGE_START}",  # the argument may have blank lines
        1000,
        '│ Call to function "file" failed: «open a»\n│ \n│ «with me,»\n│ «b: file name too long.»\npanic: after\n'
        '│ Error: failed to render : Call to function "file" failed: «open a»\n│ \n│   with data.template_file.a,\n',
        mask=VALUE_MASK,
    ),
    "argument without double quotes that an error box has wrapped": Block(
        _BEFORE_OLD_ARGUMENT,
        r"""$| (?!\\*"|.*(?:; this|'\.$))""",
        f"^(?!{RECORD_HEADER}){BOX_MARGIN}(?!this ){_OLD_ARGUMENT}",
        f'{BOX_MARGIN}"|{END_OF_PARAGRAPH}',
        1000,
        'Invalid value for "path" parameter: no file exists at\n«a»\n«b»; this function\nworks so.\n\n'
        """Call to function "base64decode" failed: failed to decode base64 data\n«'abc'.»\n\n"""
        "could not decode base64 data in the answer:\ntimed out\n",
        mask=VALUE_MASK,
        last=".*; this|this ",
    ),
    "rest of a record of the core with several errors": Block(
        _REPEATS_ERRORS,
        rf"\d+ problems:$|{_UP_TO_FUNCTION_ERROR}",
        f"^(?:- {_UP_TO_FUNCTION_ERROR}|(?!- ))(.+)",
        f"{RECORD_HEADER}|{CONSOLE_LINE}",
        10_000_000,
        "failed expanding dynamic subgraph: 2 problems:\n\n- Invalid index: It is too high.\n"
        '- Invalid function argument: Invalid value for "a" parameter: «stat a»\n«b.»\nError: after\n',
        mask=VALUE_MASK,
    ),
    "rest of an answer to the http backend": Block(
        _BEFORE_ANSWER,
        "",
        "(.+)",
        f"{RECORD_HEADER}|{CONSOLE_LINE}",
        10_000_000,
        '2026/01/02 03:04:05 [DEBUG] UPLOAD STATE, 400: «{»\n«"received": 1}»\nError: after\n',
        mask=VALUE_MASK,
    ),
    "state in JSON": Block(
        r'^  (?:  )?"(?:(?:lineage|terraform_version)": "|configuration": \{$)',  # sorted keys put the last one first
        "",
        _JSON_VALUE,
        rf"[}}\]]|{CONSOLE_LINES['an error']}",
        10_000_000,
        '{\n  "lineage": "a",\n  "outputs": {\n    "a": {\n      "value": "«abc»"\n    }\n  }\n}\n  "b": "kept"\n'
        '{\n  "terraform_version": "1.9.8",\n  "variables": {\n    "a": {\n      "value": "«abc»"\n    }\n  }\n}\n'
        '{\n    "configuration": {\n        "constant_value": "«abc»"\n    }\n}\n',
        mask=VALUE_MASK,
    ),
    "output in JSON": Block(
        r'^    "sensitive": (?:true|false),$',
        "",
        _JSON_VALUE,
        r"  \}",
        10_000,
        '  "a": {\n    "sensitive": true,\n    "value": "«abc»"\n  },\n  "b": {\n    "value": "kept"\n',
        mask=VALUE_MASK,
    ),
    "string that an error box has wrapped": Block(
        r"cty\.(?:StringVal|MustParseNumberVal)\(",
        rf'"{IN_STRING}\n',
        rf'^(?!{RECORD_HEADER}){BOX_MARGIN}((?>[^"\\\n]++|\\.)++)',
        rf"{BOX_MARGIN}$",
        1000,
        '│ .body: was cty.StringVal("«a»\n│ «b c»\n2026-01-02T03:04:05.000Z [TRACE] vertex "a"\n'
        '│ «d»"), but now null.\n│ This is a bug.\n',
        mask=VALUE_MASK,
        last=rf'(?!{RECORD_HEADER}){IN_STRING}"(?!.*StringVal\("{IN_STRING}$)',
    ),
}
