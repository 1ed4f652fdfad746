"""The values in a plan, a state or the outputs, as the console shows them. Addresses and attribute names stay."""

from tflogs.redact.blocks import Block
from tflogs.redact.console import CONSOLE_LINE, RECORD_HEADER
from tflogs.redact.normalize.terragrunt import MESSAGE_START
from tflogs.redact.syntax import IN_STRING, VALUE_MASK

_STRING = f'"{IN_STRING}"'
_NAME = rf'(?:{_STRING}|[\w.%#-]++)(?: *+= |: ++(?="))'
_ITEM = rf"(?:{_STRING}|-?[\d.]++)(?:,| -> | *+\]|$)"
_SIGN = r"(?>[-+~] )?+"
# A comment on a pull request has the sign in the first column, and `!` for `~`.
_DIFF_SIGN = r"(?>[-+!~]{1,2}(?=  ))?+"
# A line that only opens or closes something, or is a note of Terraform's.
_STRUCTURE = rf"[\]}})]|# \(\d|EOT|[\w-]++ (?:{_STRING} )?\{{\}}?(?:$| #)"
# A script can hold a line that seems to end its heredoc, so any other text that is indented deeply is a value too.
_BEFORE_VALUE = rf"^{_DIFF_SIGN}(?:[ \t]*+{_SIGN}(?:{_NAME}|(?={_ITEM}))| {{8,}}+{_SIGN}(?!{_NAME}|{_STRUCTURE}))"
# What stands in a value's place and says nothing of it: a small number, a note, or the start or end of a collection.
_NO_VALUE = (
    r"(?:null|true|false|-?\d{1,4}|\([a-z -]{1,40}\)|<[a-z]{1,20}>|<<[-~]?EOT_*|(?:[a-z]{1,20}\()?[\[{]?[\]}]?\)?)"
)
_LINE_END = r",?(?: # [a-z -]{1,40})?$"
_VALUE = rf"{_BEFORE_VALUE}(?!{_NO_VALUE}(?: -> {_NO_VALUE})?{_LINE_END})(.+?){_LINE_END}"
# An error can be wrapped before gRPC's `code = Unavailable desc = …`.
_NOT_GRPC = r'"|(?<!^code = )(?<!^desc = )'
# An assignment, or the start of a block, that is not indented.
_TOP_OF_HCL = r'^[\w-]+(?: += |(?: "[\w./-]+")* \{$)'

_BEFORE_HEREDOC = r'^[ +~!-]*(?:(?:"[^\n]*"|[\w.-]+) *= (?:[^\n]* -> )?)?'
_END_OF_HEREDOC = r" *EOT_*(?:,|\)|(?: ->| #) [^\n]*)?$"
_NEXT_RUN = rf"(?:{RECORD_HEADER}).{{0,100}}(?:Terraform|OpenTofu) version: "

VALUES_OF_A_PLAN = "attributes and outputs"
PLAN_BLOCKS = {
    VALUES_OF_A_PLAN: Block(
        r'^[ +~!/<=.-]*(?:resource|data|action) "[\w-]+" "[\w-]+" \{$'
        r"|^ *(?:(?:Changes to )?Outputs|Terraform will perform the following actions):$"
        # A line in a heredoc may have looked like the plan's end.
        rf"|^{_END_OF_HEREDOC}",
        "",
        _VALUE,
        f"{CONSOLE_LINE}|{_NEXT_RUN}",
        10_000_000,
        '  # a_b.c["d"] must be replaced\n-/+ resource "a_b" "c" {\n      ~ id    = «"abc" -> (known after apply)»\n'
        '      ~ login = «"a # b" -> "c"» # forces replacement\n      + port  = 5432\n      + pin   = «804170»\n'
        '2026-01-02T03:04:05.000Z [TRACE] vertex "a"\n      + tags  = {\n          + "a = b" = «"abc"»\n        }\n'
        '      + args  = [\n          + «"abc"»,\n        ]\n      + key   = (sensitive value)\n'
        "      + run   = <<-EOT\n            «cat <<EOT»\n            EOT\n            «login abc»\n        EOT\n"
        "        # (2 unchanged attributes hidden)\n\n      + rule {\n          + inner {}\n        }\n    }\n\n"
        'Plan: 1 to add.\n  kept = "a"\nOutputs:\n\nold = «a b»\nhidden = <sensitive>\nall = tolist([\n  «"a"»,\n])\n'
        'Plan: 1 to add.\n!   resource "a_b" "c" {\n!~      login = «"a" -> "b"»\n+           "a" = «"abc"»\n    }\n',
        mask=VALUE_MASK,
    ),
    # As from `terraform output`, `terragrunt render` or `cat prod.tfvars`.
    "HCL without a heading": Block(
        _TOP_OF_HCL,
        _NOT_GRPC,
        _VALUE,
        rf"{CONSOLE_LINE}|{_NEXT_RUN}|(?![ \t\]}})]|$|# |{_TOP_OF_HCL}|{RECORD_HEADER})",
        10_000_000,
        'first = «["a"»,\n  «"b"]»\nlast = [\n  «"c"»\n]\n'
        'login = «a b»\nport  = 5432\nall = tolist([\n  «"a"»,\n])\nDone\n  kept = "a"\n'
        'dependency "db" {\n  mock_outputs = {\n\n2026-01-02T03:04:05.000Z [TRACE] a: b\n    login = «"abc"»\n  }\n}\n'
        'inputs = {\n  "a.sh" = «base64encode(<<init»\n«cat <<EOF»\n  «abc»\n«EOF»\ninit\n  )\n  b = «"abc"»\n}\n'
        "notes = «<<-EOF»\n  «cut»\n"
        "Error: after\n\nrpc error:\ncode = PermissionDenied desc = kept\n",
        mask=VALUE_MASK,
        has_trigger_line=True,
        heredoc_closer=rf"{CONSOLE_LINE}|{_NEXT_RUN}|{MESSAGE_START}|##\[",
    ),
    "Terragrunt's configuration in one line of JSON": Block(
        r'^\{"(?:catalog|dependencies)":',
        r'.*,"iam_role":',
        r"^\{(.+)",
        "(?!)",
        1,
        '{«"dependencies":null,"iam_role":"","inputs":{"login":"abc"}}»\n{"dependencies":"kept"}\n',
        mask=VALUE_MASK,
        has_trigger_line=True,
    ),
    "indented heredoc": Block(
        rf"{_BEFORE_HEREDOC}<<[-~]EOT_*(?: # [a-z -]+)?$",
        "",
        rf"^{_DIFF_SIGN}\s++(.+)",
        rf"{_END_OF_HEREDOC}|(?!{RECORD_HEADER}){_DIFF_SIGN}\S",
        10_000_000,
        "      + <<-EOT\n            «Error: a»\n\n2026-01-02T03:04:05.000Z [TRACE] a: b\n          «- b»\n"
        "+           «c»\n        EOT,\n      + script = <<-EOT\n            «cut»\npanic: after\n",
        mask=VALUE_MASK,
    ),
    "heredoc of an output": Block(
        rf"{_BEFORE_HEREDOC}<<EOT_*$",
        "",
        rf"^(?!{RECORD_HEADER})(.+)",
        f"{_END_OF_HEREDOC}|{_NEXT_RUN}",
        10_000,
        "notes = <<EOT\n«Error: a»\n\nEOT\nnext = «1a»\n",
        mask=VALUE_MASK,
    ),
}
