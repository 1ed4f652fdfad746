"""Drops the TRACE records from a log, but for the few that time and count resources.

Only at TRACE does Terraform say when a resource is done, among some hundred other records for each resource.
"""

import re

# A graph node that is a resource or one of its instances, as Go quotes it.
_RESOURCE_NODE = (
    r'"(?>module\.[\w-]+(?:\[(?:\d+|\\".*?\\")\])?\.)*+'
    r"(?!(?:var|local|output|provider|provisioner|meta|check)[.\[])[\w-]+\.(?!.* \((?:expand|close|prepare|clean)\b).*"
    '"'
)
# How each kept message begins, with an example that a test runs.
KEPT = {
    rf"vertex {_RESOURCE_NODE}: starting visit \(\S*Instance": (
        'vertex "module.net.random_id.a[0]": starting visit (*terraform.NodeApplyableResourceInstance)'
    ),
    rf"vertex {_RESOURCE_NODE}: visit complete": 'vertex "random_id.a (destroy)": visit complete, with errors',
    r"NodeAbstractResourceInstance\.refresh for ": "NodeAbstractResourceInstance.refresh for random_id.a",
    r"readDataSource: .* so reading from provider": (
        "readDataSource: data.local_file.a configuration is complete, so reading from provider"
    ),
    r"writeChange: recorded (?!NoOp)": "writeChange: recorded Create change for random_id.a",
    r"DiffTransformer: found (?!NoOp)": "DiffTransformer: found DeleteThenCreate change for random_id.a",
    # Up to 0.13, a failed step's resource shows only in the line that follows the error.
    r"\[walk[A-Z]\w+\] (?:Entering|Exiting) eval tree: ": "[walkApply] Exiting eval tree: random_id.a",
}

_HEADER = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d\S*+ "
_DROPPED_HEADER = rf"{_HEADER}\[TRACE\] (?!{'|'.join(KEPT)})"
# All lines up to the next record that is kept. Dropped records come by the dozen, and one match takes them all.
_UP_TO_A_KEPT_RECORD = rf"(?>(?:{_DROPPED_HEADER}|(?!{_HEADER}))(?:.++\n?|\n))*+"
_DROPPED = re.compile(rf"^(?={_DROPPED_HEADER}){_UP_TO_A_KEPT_RECORD}".encode(), re.MULTILINE)
_STILL_DROPPED = re.compile(rf"\A{_UP_TO_A_KEPT_RECORD}".encode())


class TraceFilter:
    """Filters one log, whose lines it is fed in order. A line without a header belongs to the record above it."""

    def __init__(self) -> None:
        self._is_dropping = False

    def feed(self, lines: bytes) -> bytes:
        if self._is_dropping:
            lines = _STILL_DROPPED.sub(b"", lines, count=1)
        if not lines:
            return b""
        kept = _DROPPED.split(lines)
        self._is_dropping = not kept[-1]
        return b"".join(kept)
