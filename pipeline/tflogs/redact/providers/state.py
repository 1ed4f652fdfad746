"""What the lines so far say about the next ones, in text and JSON logs alike. It holds no text of the log."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from tflogs.redact.policy import Policy
from tflogs.redact.providers.messages import TRACE_HEAD, TRACE_LINE
from tflogs.redact.syntax import compiled

# Terraform reads a provider's output in pieces of 64 KiB, and logs each piece as a record.
_PIECE_BYTES = 65_000
_MAX_PANIC_LINES = 100
MAX_LINES_IN_DOUBT = 1000
_MAX_PROVIDERS = 100
_TRACE = f"(?P<head>{TRACE_HEAD})|{TRACE_LINE}"
_STRUCTURED = re.compile(rb"^\d{4}[-/]\d\d[-/]|^\[[A-Z]{3,5}\] | (?:tf_req_id|@module|timestamp)=")
_NAME = re.compile(r"(?:.*/)?(?:provider\.|plugin\.)?(?:terraform-provider-)?([a-zA-Z\d-]*)")


@lru_cache(maxsize=256)
def provider_name(origin: bytes) -> str:
    """Returns `aws` for its binary, its logger, its module or its address."""
    name = _NAME.match(origin.decode(errors="replace")[-200:])
    return name[1].lower() if name else ""


@dataclass
class ProviderState:
    in_record: bool = False  # a line without a header continues a provider's record
    # For so many more lines a record may go on: at a log's start, or after a line that seemed to end an open one.
    lines_in_doubt: int = 0
    has_console: bool = True  # Terraform's console text may stand between the records
    in_error: bool = False  # the lines in doubt have begun an error, whose text can have tables and bars
    keeps_field: bool = False  # the lines of the open field stay
    is_in_piece: bool = False  # the latest line went on with the provider's line before it
    panic_lines: dict[str, int] = field(default_factory=dict)  # by provider: how many more its message may have
    cut_records: dict[str, bool] = field(default_factory=dict)  # by provider: whether the next piece stays

    @property
    def expects_nothing(self) -> bool:
        """Whether no provider is in the middle of a panic's message, or of a line that comes in pieces."""
        return not (self.panic_lines or self.cut_records)

    def set_place(self, *, in_record: bool, lines_in_doubt: int = 0) -> None:
        """Notes where the next line stands, outside any field or error."""
        self.in_record, self.lines_in_doubt, self.in_error, self.keeps_field = in_record, lines_in_doubt, False, False

    def stays_whole(self, provider: str, text: bytes, policy: Policy, *, in_json_log: bool = False) -> bool:
        """Takes a line that a provider printed without a logger, and tells whether all of it may be stored."""
        # A file can hold runs of both forms, and all text records of a block are read before its JSON records.
        writer = f"{provider} in JSON" if in_json_log else provider
        keeps_piece = self.cut_records.pop(writer, None)
        self.is_in_piece = keeps_piece is not None
        is_json = text.startswith(b'{"@')
        if keeps_piece is None:
            has_body = is_json and b'body":"' in text
            keeps_piece = policy.keep_http_bodies if has_body else provider in policy.keep_provider_text
        # An older collector has shortened the first piece, which is then known by its open brace.
        if (len(text) >= _PIECE_BYTES or (is_json and not text.endswith(b"}"))) and len(
            self.cut_records
        ) < _MAX_PROVIDERS:
            self.cut_records[writer] = keeps_piece
        return keeps_piece or (not self.is_in_piece and self._is_trace(writer, text.rstrip()))

    def _is_trace(self, writer: str, text: bytes) -> bool:
        if not (trace := compiled(_TRACE).match(text)):
            if lines_left := self.panic_lines.pop(writer, 0):
                self.panic_lines[writer] = lines_left - 1
            return bool(lines_left) and not _STRUCTURED.search(text)
        if trace["head"] and len(self.panic_lines) < _MAX_PROVIDERS:
            self.panic_lines[writer] = _MAX_PANIC_LINES
        elif not text.startswith(b"[signal"):
            self.panic_lines.pop(writer, None)
        return True
