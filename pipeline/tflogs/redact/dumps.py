"""Leaves out the bodies of HTTP dumps.

A dump is either one record of many lines, or relayed line by line under the provider's name, with other records
in between. Either way it is a start line, headers, a blank line and the body; some libraries log the body alone.
"""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tflogs.redact.console import GO_SIGNAL
from tflogs.redact.emitters import TIME, EmittedLine, line_at
from tflogs.redact.syntax import BODY_MASK, Span


class DumpStart(NamedTuple):
    trigger: str
    pattern: str  # searched in the line's text, without its log header; a group is the body's beginning
    example: str


DUMP_STARTS = {
    "framed by the plugin SDK": DumpStart(
        r"---\[ RE(?:QUEST|SPONSE)",
        r"^\s*---\[ RE(?:QUEST|SPONSE)[^\]]*\]-+$",
        f"---[ REQUEST ]---\nPUT / HTTP/1.1\nHost: api\n\n«{{»\n«Error: 1»\n{'-' * 53}\nafter\n",
    ),
    "request": DumpStart(
        r' HTTP/[12](?:\.[01])?(?:$|")',
        r"^\s*[A-Z]{3,7} \S+ HTTP/[12](?:\.[01])?$",
        "PUT /a HTTP/1.1\nHost: api\n\n«pin=1»: timestamp=2026-01-02T03:04:05.000Z\nafter\n",
    ),
    "response": DumpStart(
        r"HTTP/[12](?:\.[01])? \d\d\d",
        r"^\s*HTTP/[12](?:\.[01])? \d\d\d[\w ]*$",
        "HTTP/2.0 200 OK\nServer: api\n\n«pin=1»\n2026/01/02 03:04:05 [DEBUG] after\n",
    ),
    "body from the AWS SDK": DumpStart(
        r"\[aws-sdk-go\] [{<\\\[]",
        r"\[aws-sdk-go\] ((?:[{<\[]|\\u003c).*)",
        "2026/01/02 03:04:05 [DEBUG] [aws-sdk-go] «<Value>»\n«1</Value>»\n2026/01/02 03:04:05 [DEBUG] after\n",
    ),
    "announced body": DumpStart(
        r"(?i)(?:request|response) body:",
        r"(?i)\[(?:DEBUG|TRACE|INFO)\].{0,200}?(?:request|response) body: ?(.*)",
        '2026/01/02 03:04:05 [DEBUG] Cloud Request Body: «{»\n«  "pin": 1»\n«}»\nError: after\n',
    ),
}

_STARTS = [re.compile(start.pattern.encode()) for start in DUMP_STARTS.values()]
_HTTP_HEADERS = re.compile(rb"(?>[A-Za-z][\w-]*: .*\n)*+")
_FRAME_END = re.compile(rb"\s*-{40}")
_RECORD_END = re.compile(rb': timestamp="?\d{4}-\S+$')
# What a provider writes that cannot be part of the dump before it: its next record, or its death.
_NEXT_FROM_PROVIDER = re.compile(
    TIME
    + rb"|\d{4}/\d\d/\d\d \d\d:\d\d:\d\d$"  # in JSON, such a header alone has lost its last space
    + rb"|\[(?:TRACE|DEBUG|INFO|WARN|ERROR)\]|(?i:panic): |fatal error: |runtime: |%b: |goroutine \d"
    % GO_SIGNAL.encode()
)
_STRUCTURED = re.compile(rb'[ "](?:@caller|tf_req_id)[="]|"timestamp":"\d')
_CONSOLE = re.compile(
    r"╷|Error: |Stack trace from |panic: |!!!!|Plan: \d|\w+ complete!|Interrupt received|\S+\.\S+: [A-Z]\w+ing".encode()
)
# A relayed dump is written at once, so few records of others can come between two of its lines.
_MAX_FOREIGN_LINES = 200


@dataclass
class OpenDump:
    emitter: bytes | None
    framed: bool
    in_body: bool
    foreign_lines: int = 0


@dataclass
class DumpReader:
    """Follows HTTP dumps through consecutive stretches of whole lines."""

    open: OpenDump | None = None

    def spans(self, lines: bytes, trigger_ends: list[int]) -> Iterator[Span]:
        position = yield from self._read(lines, 0)
        for trigger_end in trigger_ends:
            if trigger_end <= position:
                continue
            line, position = line_at(lines, lines.rfind(b"\n", 0, trigger_end) + 1)
            yield from self._start(lines, line)
            position = yield from self._read(lines, position)

    def _start(self, lines: bytes, line: EmittedLine) -> Iterator[Span]:
        text = lines[line.start : line.end]
        record_end = _RECORD_END.search(text)
        text = text[: record_end.start()] if record_end else text
        match = next(filter(None, (start.search(text) for start in _STARTS)), None)
        if not match:
            return
        if match.lastindex and match[1]:
            yield line.start + match.start(1), line.start + match.end(1), BODY_MASK
        if not record_end:
            self.open = OpenDump(line.emitter, framed=match.re is _STARTS[0], in_body=bool(match.lastindex))

    def _read(self, lines: bytes, position: int) -> Generator[Span, None, int]:
        while (dump := self.open) and position < len(lines):
            if not dump.in_body and dump.emitter is None and (headers := _HTTP_HEADERS.match(lines, position)):
                position = headers.end()
                if position == len(lines):
                    break
            line, following = line_at(lines, position)
            text = lines[line.start : line.end]
            own = line.emitter == dump.emitter != b"" or (line.emitter is None and not dump.foreign_lines)
            if not own:
                dump.foreign_lines += 1
                if not dump.emitter or dump.foreign_lines > _MAX_FOREIGN_LINES:
                    self.open = None
                    break
            elif _follows_dump(dump, line, text, lines[position:following]):
                self.open = None
                break
            else:
                yield from self._take(dump, line, text)
            position = following
        return position

    def _take(self, dump: OpenDump, line: EmittedLine, text: bytes) -> Iterator[Span]:
        dump.foreign_lines = 0
        if record_end := _RECORD_END.search(text):
            text = text[: record_end.start()]
            self.open = None
        if not text.strip():
            dump.in_body = True
        elif dump.in_body:
            yield line.start, line.start + len(text), BODY_MASK


def _follows_dump(dump: OpenDump, line: EmittedLine, text: bytes, whole_line: bytes) -> bool:
    if _FRAME_END.match(text):
        return True
    if line.emitter:
        return bool(_NEXT_FROM_PROVIDER.match(text) or _STRUCTURED.search(whole_line))
    return not dump.framed and bool(_CONSOLE.match(text))
