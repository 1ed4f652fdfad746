"""Reads all `key=value` fields of one message. `fields` reads a few of them in every record of a block."""

import re

import msgspec

_PAIR = re.compile(
    r'(?<!\S)([\w@.]{1,80})=(?:("(?>[^"\\\n]++|\\.)*+"(?!\S)'
    r'|"[^\n]{0,4000}?"(?= [\w@.]{1,80}=|$))'  # old versions of hclog do not escape a quote in a value
    r"|((?>\n *\|.*)++)|(\S*+))"
)


def parse_fields(message: str) -> dict[str, str]:
    """Returns all fields of one message. A value whose closing quote is cut off keeps its opening one."""
    fields = {}
    for key, quoted, lines, word in _PAIR.findall(message):
        if quoted:
            fields[key] = unquote(quoted)
        elif lines:  # each stands behind a bar
            fields[key] = re.sub(r"\n *\| ?", "\n", lines).strip()
        else:
            fields[key] = word
    return fields


def unquote(quoted: str) -> str:
    """Returns the content of a Go string. Go quotes as JSON does, but for rare escapes, which are left as they are."""
    try:
        return msgspec.json.decode(quoted, type=str)
    except msgspec.DecodeError:
        return quoted[1:-1]
