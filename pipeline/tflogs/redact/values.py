"""The places where Terraform itself quotes a value. The value goes; addresses, files and lines stay."""

from tflogs.redact.blocks import Block
from tflogs.redact.console import RECORD_HEADER
from tflogs.redact.rules import Rule
from tflogs.redact.syntax import BOX_MARGIN, QUOTED, VALUE_MASK, WORD, inside_quotes, quoted

_SETTING = r"[\w.-]{1,200} ?="
_ARGUMENT = r'\\?"(?>[^"\\\n]++|\\(?!"[,}]).)*+\\?"'
_FLAG_WITH_VALUE = r'\\?"-(?:var|var-file|config|state|state-out|backup|lock-timeout|provider)\\?", ' + _ARGUMENT
_FLAG = rf'(?=\\?"-){_ARGUMENT}'
# The first line of a block has only names.
_NO_BLOCK_START = r'(?!\s*+[\w-]++(?> \\?"[\w./-]++\\?")*+ \{\}?(?:$|"))'
_IN_STRING = r'(?>[^"\\\n]++|\\.)*+'


def _rule(trigger: str, pattern: str, *examples: str) -> Rule:
    return Rule(trigger, pattern, examples, mask=VALUE_MASK)


VALUE_RULES = {
    "string of the type system": _rule(
        r"cty\.(?:StringVal|MustParseNumberVal)\(",
        QUOTED,
        '- .user_data: planned value cty.StringVal("«a1»") does not match config value cty.StringVal("«a \\"b\\"»")',
        '- .password: was cty.StringVal("«old»"), but now cty.False',
    ),
    "number of the type system": _rule(
        r"cty\.Number(?:U?Int|Float)Val\(", r"([\d.e+-]{5,}+)", "cty.NumberIntVal(«80417»)"
    ),
    "value in a JSON diagnostic": _rule(
        r'"statement":"(?:is|as) ',
        rf"(?:{QUOTED}|(\d{{5,}}+))",
        r'{"@level":"error","values":[{"traversal":"var.login","statement":"is \"«abc»\""}]}',
    ),
    "source in a JSON diagnostic": _rule(
        r'"snippet":\{',
        rf'"context":(?:null|"{_IN_STRING}"),"code":"{_NO_BLOCK_START}({_IN_STRING})',
        r'{"@level":"error","snippet":{"context":null,"code":"«login = \"abc\"»","start_line":1}}',
    ),
    "old and new value in a 0.11 diff": _rule(
        r"ResourceAttrDiff\{",
        rf"Old:{QUOTED}, New:{QUOTED}(?:, NewComputed:\w+, NewRemoved:\w+, NewExtra:{QUOTED})?",
        '"size":*terraform.ResourceAttrDiff{Old:"«old»", New:"«new»", NewComputed:false',
    ),
    "new value in a 0.11 plan": _rule(r'" => ', rf'(?!\\*"(?:<|\\u003c)computed){QUOTED}', 'user_data: "" => "«abc»"'),
    "import id in the arguments": _rule(
        r'"import\\?", ',
        rf"(?>(?:{_FLAG_WITH_VALUE}|{_FLAG}), )*+{_ARGUMENT}, {QUOTED}",
        'CLI command args: []string{"import", "-lock=false", "random_password.db[\\"a\\"]", "«abc»"}',
    ),
    "import id": _rule(
        r"\(import id |Importing from ID |\(imported from |existing object to |: import \S+ ",
        QUOTED,
        r'vertex "random_password.db (import id \"«abc»\")": starting visit',
        'random_password.db: Importing from ID "«abc»"...',
        'graphNodeImportState: import random_password.db "«abc»" produced instance object',
    ),
    "id in a line of progress": _rule(
        r" \[id=|\.\.\. \(ID: |\ds \(ID: ",
        r'(?!\[value)([^\n"]+?)(?=, \d[\dhms]* elapsed[\])]|[\])](?:$|"))',
        "random_string.a: Refreshing state... [id=«abc»]",
        "random_string.a: Still modifying... [id=«a]c», 10s elapsed]",
    ),
    "id in JSON progress": _rule(r'"id_value":', QUOTED, '{"@level":"info","hook":{"id_value":"«abc»"}}'),
    "-backend-config": _rule(
        r"-backend-config\b",
        rf'(?<=\\"-backend-config)={_SETTING}({inside_quotes(1)})|(?<="-backend-config)={_SETTING}({inside_quotes(0)})'
        rf"|(?:\\*\",? |[ =]){quoted(_SETTING)}|[ =]{_SETTING}(?:{QUOTED}|({WORD}))",
        '[]string{"init", "-backend-config=key=«a b»", "-backend-config", "pin=«1»", "-backend-config=prod.hcl"}',
        "terraform init -backend-config=key=«abc» -backend-config 'pin=«a b»'",
    ),
}

VALUE_BLOCKS = {
    "source lines": Block(
        r" line \d+(?::|, in [^\n]*:)$",
        "",
        rf"^{BOX_MARGIN}\d++: {_NO_BLOCK_START}\s*+(.+)",
        rf"(?!{BOX_MARGIN}\d+:)",
        1000,
        '│   on prod.tfvars line 1:\n│    1: «login = "abc"»\n│    2:   provisioner "file" {\n│ \n│ 3: kept\n',
        mask=VALUE_MASK,
    ),
    "values below the source": Block(
        r"(?:────────|\|-{16}|(?:ÔöÇ){4}|(?:â”€){4}|(?:ΓöÇ){4})$",
        "",
        rf" (?:is|as) (?:{QUOTED}|(\d{{5,}}+))",
        rf"{BOX_MARGIN}$",
        1000,
        '│     ├────────\n│     │ var.login is "«abc»"\n│     │ var.pin is «804170»\n'
        '│     │ var.a is null\n│ \n│ It is "odd".\n',
        mask=VALUE_MASK,
    ),
    "string that an error box has wrapped": Block(
        r"cty\.(?:StringVal|MustParseNumberVal)\(",
        rf'"{_IN_STRING}\n',
        rf'^{BOX_MARGIN}((?>[^"\\\n]++|\\.)++)',
        rf"{BOX_MARGIN}$|{RECORD_HEADER}",
        1000,
        '│ .body: was cty.StringVal("«a»\n│ «b c»\n│ «d»"), but now null.\n│ This is a bug.\n',
        mask=VALUE_MASK,
        last=rf'{_IN_STRING}"(?!.*StringVal\("{_IN_STRING}$)',
    ),
}
