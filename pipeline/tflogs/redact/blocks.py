"""Secrets that run over several lines: a table of their shapes, and the reader that follows one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from tflogs.redact.console import END_OF_PARAGRAPH, RECORD_HEADER
from tflogs.redact.syntax import (
    BAD_PORT,
    BAR,
    BODY_KEY,
    BODY_MASK,
    BOX_MARGIN,
    FAILED_CHECK,
    KEY_END,
    QUOTED,
    SECRET_KEY,
    SECRET_MASK,
    WORD,
    Span,
    compiled,
    groups,
    line_end,
)


class Block(NamedTuple):
    trigger: str
    opener: str  # must match where the trigger ends; the block starts on the next line
    secret: str  # searched in each line of the block; its groups are masked
    closer: str  # matches at the start of the first line after the block
    max_lines: int  # a block whose end was cut off must not mask the rest of the log
    example: str
    deeper: str = ""  # matches a line that opens an inner level, which the next closer ends
    mask: bytes = SECRET_MASK
    last: str = ""  # matches a line that is the block's last
    masks_strings: bool = False  # from the trigger on, all quoted strings are masked too, however they are wrapped
    has_trigger_line: bool = False  # the block starts on the trigger's own line
    heredoc_closer: str = ""  # with this, the block's heredocs are masked whole; it ends one that was cut off


# Such a block can reach into the next one, as in a list of names and values. So each trigger starts it anew.
_SHORT_BLOCK_LINES = 2
FIELD_LINE = r"^ *\| (.+)"
NO_FIELD_LINE = r"(?! *\|)"
_UP_TO_A_QUOTE = r'((?>[^"\\]++|\\.?)*+)("?)'
_START_OF_HEREDOC = r"(?<!<)<<-?([A-Za-z_][\w-]{0,40}) *$"
_NO_RECORD = r"^(?!\d{4}[-/]\d\d[-/]\d\d|\{\"@)"

SECRET_BLOCKS = {
    "private key": Block(
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
        r"(?![^\n]{0,16000}?-----END)",
        # Other output can fall between the lines of a key, so only base64 that fills a line is masked.
        r'(?:^\s*+|[:|+-] +|│ +|":")(?!walk[A-Z])([A-Za-z0-9+/=]++)(?:\s*$|"|: timestamp=)'
        r"|(?<![\w+/.])([A-Za-z0-9+/]{60,}+=*)",
        r".*-----END",
        500,
        "│ -----BEGIN PRIVATE KEY-----\n│ «MIIabc+/»\n2026/01/02 03:04:05 [TRACE] saving state\n│ «de==»\n"
        "│ -----END PRIVATE KEY-----\n│ Done\n",
    ),
    "secret-named field of several lines": Block(
        SECRET_KEY,
        rf"{KEY_END}=\n",
        FIELD_LINE,
        NO_FIELD_LINE,
        10_000_000,
        "  credentials=\n  | «first»\n  | «second»\n   tf_rpc=Configure\n",
    ),
    "secret-named heredoc": Block(
        SECRET_KEY,
        rf"{KEY_END} {{0,80}}= <<-?EO[TF]\n",
        rf"{_NO_RECORD}\s*+(.+)",
        r"[\s│]*EO[TF]\b",
        2000,
        "  kubeconfig = <<-EOF\n    «user: abc»\n  EOF\n  name = 1\n",
    ),
    "secret-named map or list": Block(
        SECRET_KEY,
        rf"{KEY_END} {{0,80}}[=:] (?:jsonencode\(|[\[{{])\n",
        rf"{_NO_RECORD}[\s+~-]*+(?>(?:\"[^\"]*+\"|[\w.-]++) *+[=:] )?+{QUOTED}(?: -> {QUOTED})?",
        r"\s*[\]})]",
        500,
        '+ secrets = {\n  + "a" = [\n    + "«x»",\n    ]\n  + b = "«y»"\n  }\n+ name = "app"\n',
        deeper=r".*[\[{(]$",
    ),
    "value below a secret name": Block(
        SECRET_KEY,
        rf'{KEY_END}(?:(?<="),?|(?<=[A-Z]))\n',
        rf'^{BOX_MARGIN}[\s+~-]*+"?[vV]alue"? *+(?:[=:] {QUOTED}(?: -> {QUOTED})?|: (.+))',
        r"\s*\}",
        2,
        '+ name  = "DB_PASSWORD"\n+ value = "«hunter2»"\n}\n- name: API_TOKEN\n  value: «a b»\n'
        "- name: SMTP_PASSWORD\n  value: «abc»\n- name: PORT\n  value: 25\n",
    ),
    "value after a wrapped name": Block(
        SECRET_KEY,
        rf"{KEY_END}(?: ?[:=])?\n",
        rf"^ *+{BAR} (?=[A-Za-z-]{{0,40}}[\d!#$%*+@^_]|[\"'])(?!\S{{0,80}}:(?:\s|$)|\d{{1,3}}\b)(?:{QUOTED}|({WORD}))",
        "$",
        1,
        "│ refused the header X-Api-Key:\n│ «hunter2» for the token:\n│ connection refused\n",
    ),
    # The value stands after `got:`, or alone in the paragraph's last line.
    "value that a validator refuses, in a wrapped line": Block(
        r"^(?:[^ \n]{1,9} )?Attribute ",
        rf"{FAILED_CHECK}(?![^\n]*got: \S)",
        rf"got: (.+)|^{BOX_MARGIN}(?!got:)(\S*[^\s.,])$",
        END_OF_PARAGRAPH,
        6,
        "│ Attribute api_token value must be of letters\n│ and digits, got: «a b»\n│\n"
        "│ Attribute api_token value must be of letters, got:\n│ «abc»\n╵\n"
        "│ Attribute client_secret must be set when the mode\n│ is oidc.\n│\n"
        "│ Attribute name value must be short, got:\n│ kept\n",
    ),
    "start of a password that Go takes for a port, after a wrapped line": Block(
        BAD_PORT,
        "$",
        rf'^{BOX_MARGIN}":([^\s"]++)"(?: after|$)',
        "$",
        1,
        '│ Error: invalid port\n│ ":«hunter»" after host\n',
    ),
    "bearer token after a wrapped line": Block(
        r"\b(?:[Bb]earer|Basic)$",
        "",
        r"^(?>\s|│)*+(?![a-z]{1,20}\b|\d{4}[-/])([\w.~+/=-]{8,}+)",
        "$",
        1,
        "│ curl -H 'Authorization:\n│ Bearer\n│ «a1b2c3d4e5»' failed\n",
    ),
}

# Text after a gap may begin inside a key. Nothing else opens this block.
REST_OF_A_KEY = "rest of a key"
GAP_BLOCKS = {
    REST_OF_A_KEY: SECRET_BLOCKS["private key"]._replace(opener="(?!)", closer=rf"(?!{BOX_MARGIN}[A-Za-z0-9+/=]++$)")
}

BODY_BLOCKS = {
    "body in a field of several lines": Block(
        BODY_KEY,
        r"=\n",
        FIELD_LINE,
        NO_FIELD_LINE,
        10_000_000,
        '  http.response.body=\n  | «{"pin": 1}»\n   http.status_code=200\n',
        mask=BODY_MASK,
    ),
}


@dataclass
class OpenBlock:
    lines_left: int
    depth: int = 0
    in_string: bool = False
    heredoc: int = 0  # the checksum of the word that ends the open one


def block_spans(
    name: str, block: Block, lines: bytes, trigger_ends: list[int], open_blocks: dict[str, OpenBlock]
) -> list[Span]:
    """Finds one kind of block in whole lines. One that goes on after them is noted in `open_blocks`."""
    spans: list[Span] = []
    opens, current = compiled(block.opener).match, open_blocks.pop(name, OpenBlock(0))
    position = _read(block, current, lines, 0, spans)
    masked_until = 0
    for end in trigger_ends:
        if end < position and block.max_lines > _SHORT_BLOCK_LINES:
            # An open block passes over records, which may have a trigger of their own.
            if block.masks_strings and end > masked_until and opens(lines, end):
                spans += _strings(block, OpenBlock(0), lines, end)
                masked_until = line_end(lines, end)
        elif opens(lines, end):
            current = OpenBlock(block.max_lines)
            if block.masks_strings:
                spans += _strings(block, current, lines, end)
            start = lines.rfind(b"\n", 0, end) + 1 if block.has_trigger_line else line_end(lines, end) + 1
            position = _read(block, current, lines, start, spans)
    if current.lines_left:
        open_blocks[name] = current
    return spans


def _read(block: Block, current: OpenBlock, lines: bytes, position: int, spans: list[Span]) -> int:
    """Adds to `spans`, and returns where the block or the text ends."""
    closes, secrets = compiled(block.closer).match, compiled(block.secret).finditer
    while current.lines_left and position < len(lines):
        end = line_end(lines, position)
        if current.heredoc and _reads_heredoc(block, current, lines, position, spans):
            position = end + 1
            continue
        if closes(lines, position, end):
            if not current.depth:
                current.lines_left = 0
                break
            current.depth -= 1
        if block.deeper and compiled(block.deeper).match(lines, position, end):
            current.depth += 1
        for match in secrets(lines, position, end):
            spans += groups(match, block.mask)
        if block.heredoc_closer and (opened := compiled(_START_OF_HEREDOC).search(lines, position, end)):
            current.heredoc = crc32(opened[1])
        if block.masks_strings and not compiled(RECORD_HEADER).match(lines, position, end):
            margin = compiled(BOX_MARGIN).match(lines, position, end)
            spans += _strings(block, current, lines, margin.end() if margin else position)
        is_last = block.last and compiled(block.last).match(lines, position, end)
        current.lines_left = 0 if is_last else current.lines_left - 1
        position = end + 1
    return position


def _reads_heredoc(block: Block, current: OpenBlock, lines: bytes, position: int, spans: list[Span]) -> bool:
    """Takes a line of the open heredoc, or its last. Returns False if the heredoc was cut off before this line."""
    end = line_end(lines, position)
    if compiled(block.heredoc_closer).match(lines, position, end):
        current.heredoc = 0
        return False
    if crc32(lines[position:end].strip(b" \t,)")) == current.heredoc:
        current.heredoc = 0
    elif text := compiled(rf"(?!{RECORD_HEADER})\s*+(.+)").match(lines, position, end):
        spans += groups(text, block.mask)
    return True


def _strings(block: Block, current: OpenBlock, lines: bytes, position: int) -> Iterator[Span]:
    """Yields what stands between quotes in the rest of a line, which may begin and end between them."""
    for part in compiled(_UP_TO_A_QUOTE).finditer(lines, position, line_end(lines, position)):
        if current.in_string and part[1]:
            yield *part.span(1), block.mask
        current.in_string ^= bool(part[2])
