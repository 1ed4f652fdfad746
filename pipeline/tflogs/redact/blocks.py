"""Secrets that run over several lines: a table of their shapes, and the reader that follows one."""

from typing import NamedTuple

from tflogs.redact.bodies import BODY_MASK
from tflogs.redact.syntax import BODY_KEY, KEY_END, QUOTED, SECRET_KEY, SECRET_MASK, Span, compiled, groups


class Block(NamedTuple):
    trigger: str
    opener: str  # must match where the trigger ends; the block starts on the next line
    secret: str  # searched in each line of the block; its groups are masked
    closer: str  # matches at the start of the first line after the block
    most_lines: int  # a block whose end was cut off must not mask the rest of the log
    example: str
    deeper: str = ""  # matches a line that opens an inner level, which the next closer ends
    mask: bytes = SECRET_MASK


_FIELD_LINE = r"^ *\| (.+)"
_NO_FIELD_LINE = r"(?! *\|)"
_NO_RECORD = r"^(?!\d{4}[-/]\d\d[-/]\d\d|\{\"@)"

SECRET_BLOCKS = {
    "private key": Block(
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
        r"(?![^\n]{0,16000}?-----END)",
        # Other output can fall between the lines of a key, so only base64 that fills a line is masked.
        r'(?:^\s*+|[:|+-] +|│ +|":")([A-Za-z0-9+/=]++)(?:\s*$|"|: timestamp=)|(?<![\w+/.])([A-Za-z0-9+/]{60,}+=*)',
        r".*-----END",
        500,
        "│ -----BEGIN PRIVATE KEY-----\n│ «MIIabc+/»\n2026/01/02 03:04:05 [TRACE] saving state\n│ «de==»\n"
        "│ -----END PRIVATE KEY-----\n│ Done\n",
    ),
    "secret-named field of several lines": Block(
        SECRET_KEY,
        rf"{KEY_END}=\n",
        _FIELD_LINE,
        _NO_FIELD_LINE,
        10_000_000,
        "  credentials=\n  | «first»\n  | «second»\n   tf_rpc=Configure\n",
    ),
    "secret-named heredoc": Block(
        SECRET_KEY,
        rf"{KEY_END} {{0,80}}= <<-?EO[TF]\n",
        rf"{_NO_RECORD}\s*+(.+)",
        r"[\s│]*EO[TF]\b",
        2000,
        "  + kubeconfig = <<-EOT\n        «user: abc»\n    EOT\n  + name = 1\n",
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
        rf'{KEY_END}(?<="),?\n',
        rf'^[\s+~-]*+"?[vV]alue"? *+[=:] {QUOTED}(?: -> {QUOTED})?',
        r"\s*\}",
        2,
        '+ name  = "DB_PASSWORD"\n+ value = "«hunter2»"\n',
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

BODY_BLOCKS = {
    "body in a field of several lines": Block(
        BODY_KEY,
        r"=\n",
        _FIELD_LINE,
        _NO_FIELD_LINE,
        10_000_000,
        '  http.response.body=\n  | «{"pin": 1}»\n   http.status_code=200\n',
        mask=BODY_MASK,
    ),
}


class BlockReader:
    """Follows one kind of block through consecutive stretches of whole lines."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.lines_left = 0
        self.depth = 0

    def spans(self, lines: bytes, trigger_ends: list[int]) -> list[Span]:
        spans: list[Span] = []
        if not (self.lines_left or trigger_ends):
            return spans
        opens = compiled(self._block.opener).match
        position = self._read(lines, 0, spans) if self.lines_left else 0
        for end in trigger_ends:
            if end >= position and opens(lines, end):
                self.lines_left, self.depth = self._block.most_lines, 0
                position = self._read(lines, lines.find(b"\n", end) + 1 or len(lines), spans)
        return spans

    def _read(self, lines: bytes, position: int, spans: list[Span]) -> int:
        """Add to `spans`, and return where the block or the text ends."""
        block = self._block
        closes, secrets = compiled(block.closer).match, compiled(block.secret).finditer
        while self.lines_left and position < len(lines):
            if (end := lines.find(b"\n", position)) < 0:
                end = len(lines)
            if closes(lines, position, end):
                if not self.depth:
                    self.lines_left = 0
                    break
                self.depth -= 1
            if block.deeper and compiled(block.deeper).match(lines, position, end):
                self.depth += 1
            for match in secrets(lines, position, end):
                spans += groups(match, block.mask)
            self.lines_left -= 1
            position = end + 1
        return position
