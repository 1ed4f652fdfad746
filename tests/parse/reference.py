"""A slow, plain parser that states what `tflogs.parse` must do. It reads a whole log, one line at a time.

It shares the tables of formats, fields and wording with the real one, and `break_joined_lines`, which is plain Python
already. It does not cut records at the size limit.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tflogs.enrich import console_rules, log_rules
from tflogs.parse.fields import FIELDS
from tflogs.parse.grammar import LoggerKind
from tflogs.parse.headers import TIME_FORMATS, YEARS
from tflogs.parse.joined_lines import break_joined_lines

LEVEL = r"\[(TRACE|DEBUG|INFO ?|WARN ?|ERROR|ERR)\] {0,2}"
LOGGER = r"((?:provider|plugin|provisioner)(?:\.stdio)?):|((?:provider|plugin)\.terraform[\w.+-]*):?"
END_OF_TOKEN = r"(?: |(?=[\0- ])|\Z)"


@dataclass
class PlainRecord:
    line: int
    message: str
    console: bool = True
    clock: datetime | None = None  # as written, read as UTC
    zone: timedelta | None = None
    level: str | None = None
    logger: str | None = None
    fields: dict = field(default_factory=dict)
    rule: str | None = None  # the pattern of the first rule that matches
    has_header: bool = field(default=False, compare=False)
    from_json: bool = field(default=False, compare=False)


def parse(log):
    records = []
    for number, line in numbered_lines(log):
        if record := read_header(number, line):
            records.append(record)
        elif not records or begins_console_block(line, records[-1]):
            records.append(PlainRecord(number, line))
        else:
            records[-1].message += f"\n{line}"
    for record in records:
        record.message = record.message.rstrip("\n").replace("\x1f", "\n")
        if not record.console:
            take_logger(record)
            record.fields, record.rule = read_fields(record), first_rule(record)
    return records


def numbered_lines(log):
    """Yields each line in text form. Records that have run together get a line each, with the same number."""
    lines = log.removesuffix("\n").split("\n") if log else []
    for number, joined in enumerate(lines, 1):
        for line in break_joined_lines(joined.encode()).decode().split("\r"):
            yield number, json_as_text(line) or line


def json_as_text(line):
    """Returns a JSON record as a text record, and None for any other line. \\x1f stands for a line break in it."""
    try:
        members = json.loads(line) if line.startswith('{"@') else {}
        time, level, message = (members.pop(key) for key in ("@timestamp", "@level", "@message"))
    except (ValueError, KeyError):
        return None
    seconds, fraction, zone = re.fullmatch(r"(.{19})(\.\d+)?(.+)", time).groups(".")
    header = f"{seconds}{fraction.ljust(7, '0')[:7]}{zone} [{level.upper()}] "
    module = members.get("@module", "")
    if module.endswith(".ui"):
        diagnostic = members.get("diagnostic", {})
        place = diagnostic.get("address") and f"  with {diagnostic['address']},"
        text = "\n\n".join([f"(ui) {message}", *filter(None, (place, diagnostic.get("detail")))])
        return header + text.replace("\n", "\x1f")
    if module.startswith(("provider", "plugin", "provisioner")):
        header += f"{members.pop('@module')}: "
    fields = "".join(f" {key}={field_as_text(value)}" for key, value in members.items())
    return header + message.replace("\n", "\x1f") + (f":{fields}" if fields else "")


def field_as_text(value):
    is_word = isinstance(value, str) and value.split() == [value] and '"' not in value
    return value if is_word else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def read_header(number, line):
    for form in TIME_FORMATS:
        time = re.match(re.escape(form.layout.decode()).replace("0", "[0-9]"), line)
        level = time and re.compile(LEVEL).match(line, time.end())
        if level or (time and not form.needs_level):
            message = line[(level or time).end() :]
            is_ui = form.from_json and message.startswith("(ui) ")
            record = PlainRecord(number, message.removeprefix("(ui) ") if is_ui else message, console=is_ui)
            record.clock, record.zone = read_time(time[0].strip())
            record.level = level[1].strip().replace("ERROR", "ERR").replace("ERR", "ERROR") if level else None
            record.has_header, record.from_json = True, form.from_json
            return record
    return None


def read_time(written):
    """Returns the clock and the zone. An impossible time has neither; a leap second is possible."""
    parts = re.fullmatch(r"(.{16}):([\d.]+)(?:(Z)|([-+])(\d\d):?(\d\d))?", written)
    up_to_minute, seconds, utc, sign, zone_hours, zone_minutes = parts.groups()
    try:
        minute = datetime(*map(int, re.findall(r"\d+", up_to_minute)), tzinfo=UTC)
    except ValueError:
        return None, None
    if minute.year not in YEARS or float(seconds) >= 61 or (sign and (zone_hours > "23" or zone_minutes > "59")):
        return None, None
    zone = timedelta(0) if utc else None
    if sign:
        zone = timedelta(hours=int(sign + zone_hours), minutes=int(sign + zone_minutes))
    return minute + timedelta(seconds=float(seconds)), zone


def begins_console_block(line, current):
    if not line:
        return False
    if current.from_json:
        return True
    if not re.match(console_rules.SHOWS_CONSOLE, line, re.ASCII):
        return False
    return current.has_header or bool(re.match(console_rules.OPENS_BLOCK, line, re.ASCII))


def take_logger(record):
    # Before 0.10, `plugin: terraform-provider-…` stood for `plugin.terraform-provider-…`.
    message = re.sub("^plugin: (?=terraform)", "plugin.", record.message)
    if logger := re.match(f"(?:{LOGGER}){END_OF_TOKEN}", message):
        record.logger, record.message = logger[1] or logger[2], message[logger.end() :]


def read_fields(record):
    fields = {}
    for name, spec in FIELDS.items():
        if record.logger and not spec.with_logger:
            continue
        keys = "|".join(map(re.escape, spec.keys))
        for token in re.findall(rf"(?:^| )(?:{keys})=([^\0- ]*)", record.message):
            value = re.fullmatch(r'"([^"].*)"|([^"].*)', token)
            value = value and (value[1] or value[2])
            if value and spec.is_number:
                value = int(value) if re.fullmatch("[0-9]{1,9}", value) else None
            if value is not None and len(token.encode()) <= spec.max_bytes:
                fields[name] = value
    return fields


def first_rule(record):
    kind = LoggerKind.NO_LOGGER
    if record.logger:
        kind = LoggerKind.PLUGIN_BINARY if ".terraform" in record.logger else LoggerKind.PLUGIN_LAYER
    for rule in log_rules.RULES:
        is_candidate = kind in rule.emitter.value and re.search(rule.trigger, f" {record.message}")
        if is_candidate and re.match(rule.pattern, record.message):
            return rule.pattern
    return None
