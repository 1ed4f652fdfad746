"""The names that a diagnosis rests on. No rule and no known value masks a part of one."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from tflogs.redact.syntax import Span, compiled


class Name(NamedTuple):
    pattern: str
    example: str


_KEY = r'(?>\[(?:\d++|\\*+"[^\n\]]{0,500}")\])?+'
_LABEL = r"[A-Za-z_][\w-]*+"

NAMES = {
    "the header of a record": Name(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:[\d.Z+:-]++", "2026-01-02T03:04:05.000Z"),
    "a resource": Name(
        rf"(?>module\.{_LABEL}{_KEY}\.)*+(?>data\.|ephemeral\.)?+[a-z][a-z\d]*+_[a-z\d_]++\.{_LABEL}{_KEY}",
        'module.app["eu"].google_secret.read["db-password:app"]',
    ),
    "a module or variable": Name(rf"(?:module|var|local|output)\.{_LABEL}{_KEY}", "module.payments"),
    "a block in the source": Name(r'(?:resource|data) \\?"\w++\\?" \\?"[\w-]++\\?"', 'resource "random_id" "payments"'),
    "a provider's binary, with its path": Name(
        r"[\w./\\~+-]*?terraform-provider-[\w./@+-]++",
        ".terraform/providers/registry.example/acme/postgresql/1.2.0/linux_amd64/terraform-provider-postgresql_v1.2.0",
    ),
    "a provider's address": Name(
        r'provider\[\\*+"[\w./:-]++\\*+"\]|registry\.[\w.-]++/[\w-]++/[\w-]++', 'provider["a.example/acme/postgresql"]'
    ),
    "a field from the SDK": Name(
        r"(?:tf_(?:req_id|rpc|\w+_type|provider_addr|req_duration_ms)|@caller|@module|rpc\.method)"
        r'(?:=|": ?)"?[\w./@:+-]++|p?id=\d++\b',
        "tf_resource_type=postgresql_role",
    ),
    "a function in a trace": Name(
        r"[\w./%-]++(?:\(\*?\w++[^\s)]*\)[\w.]++)?(?=\([-\da-fx{}?,._ ]*+\)(?:$|\"))", "a/postgres.(*db).Open"
    ),
    "the creator of a goroutine": Name(
        r'created by [\w/%-]++\.[\w./%-]*+(?>\(\*?\w++(?>\[\.\.\.\])?+\)[\w.]++)?+(?= in goroutine \d|$|")',
        "created by a/postgres.(*db).Open.func1",
    ),
    "a file in a trace": Name(r"[\w./@!+-]+\.(?:go|s):\d++", "/src/postgres/db.go:12"),
}
_ANY_NAME = rf"(?<![\w./-])(?:{'|'.join(name.pattern for name in NAMES.values())})"
# A folder such as `secrets:prod` reads as a key and its value, whose mask would take the rest of the path with it.
_PROVIDER_BELOW_A_FOLDER = (
    r"(?:/providers)?/[\w.:-]{1,255}+/[\w.-]{1,255}+/[\w-]{1,255}+/\d[\w.+-]{1,99}+/[a-z]{1,20}+_\w{1,20}+"
    r"/terraform-provider-[\w.+-]++"
).replace("/", r"[/\\]{1,4}+")
_NEAR = 1024


def outside_names(spans: list[Span], lines: bytes) -> Iterator[Span]:
    """Yields the spans but for those that start inside a name. A secret that is a whole name is still a secret."""
    names: list[tuple[int, int]] = []
    searched_until = 0
    for span in sorted(spans):
        start, end, _mask = span
        if start >= searched_until:
            first = max(lines.rfind(b"\n", max(0, start - _NEAR), start) + 1, start - _NEAR)
            line_break = lines.find(b"\n", start, start + 2 * _NEAR)
            last = line_break if line_break >= 0 else start + 2 * _NEAR
            names = [name.span() for name in compiled(_ANY_NAME).finditer(lines, first, last)]
            searched_until = last if line_break >= 0 else start + _NEAR
        place = bisect_right(names, (start, len(lines))) - 1
        name_start, name_end = names[place] if place >= 0 else (0, 0)
        if not (name_start < start < name_end or (name_start == start and end < name_end)):
            yield from _around_provider(span, lines)


def _around_provider(span: Span, lines: bytes) -> list[Span]:
    """Returns the span without the folders and the file of an installed provider, if it has those."""
    start, end, mask = span
    path = compiled(_PROVIDER_BELOW_A_FOLDER).search(lines, start, end)
    if not path:
        return [span]
    return [(first, last, mask) for first, last in ((start, path.start()), (path.end(), end)) if first < last]
