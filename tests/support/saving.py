"""Saves a log's lines as container runtimes, log shippers, GitLab and PowerShell do."""

import json
import re

TIME = "2026-01-02T03:04:05.123456789Z"
EPOCH = 1767323045.123456


def _json(**fields):
    return json.dumps(fields, separators=(",", ":"))


def docker(text, stream="stderr", *, first=True, last=True):
    return _json(log=text + "\n" * last, stream=stream, time=TIME)


def cri(text, stream="stderr", *, first=True, last=True):
    return f"{TIME} {stream} {'F' if last else 'P'} {text}"


def fluent_bit_of_cri(text, stream="stderr", *, first=True, last=True):
    return _json(date=EPOCH, stream=stream, _p="F" if last else "P", log=text, kubernetes={"pod_name": "runner-1"})


def vector(text, stream="stderr", *, first=True, last=True):
    partial = {} if last else {"_partial": True}
    return _json(**partial, message=text, source_type="kubernetes_logs", stream=stream, timestamp=TIME)


def gitlab(text, stream="stderr", *, first=True, last=True):
    return f"2026-01-02T03:04:05.123456Z 01{stream[3].upper()}{' ' if first else '+'}{text}"


# These can split a line, and know its stream.
SPLITTING = {form.__name__: form for form in (docker, cri, fluent_bit_of_cri, vector, gitlab)}
WRAPPERS = SPLITTING | {
    "Fluent Bit": lambda text: _json(date=TIME, log=text),
    "Fluent Bit's file": lambda text: f"kube.var.log: [{EPOCH}, {_json(log=text)}]",
    "Fluent Bit of Docker's file": lambda text: _json(date=EPOCH, log=docker(text)),
    "Vector of Kubernetes' file": lambda text: _json(message=cri(text), source_type="file"),
    "Fluentd's file": lambda text: f"2026-01-02T04:04:05+01:00\tci.job\t{_json(log=text, container_name='/job')}",
    "Logstash": lambda text: json.dumps({"@timestamp": TIME, "message": text}),
    "CloudWatch": lambda text: _json(timestamp=int(EPOCH * 1000), message=text + "\n", ingestionTime=1),
    "Cloud Logging": lambda text: _json(insertId="a", textPayload=text, timestamp=TIME),
    "Loki": lambda text: _json(labels={"job": "ci"}, line=text, timestamp=TIME),
    "journald": lambda text: _json(__REALTIME_TIMESTAMP=str(int(EPOCH * 1e6)), MESSAGE=text),
    "journald with colours": lambda text: _json(
        __REALTIME_TIMESTAMP=str(int(EPOCH * 1e6)), MESSAGE=list(f"\x1b[1m{text}".encode())
    ),
}


def saved(form, log):
    return "".join(form(line) + "\n" for line in log.decode().removesuffix("\n").split("\n")).encode()


def saved_in_parts(form, log, size, between=None):
    """`between` is a line of stdout that comes after each part."""
    lines = []
    for line in log.decode().removesuffix("\n").split("\n"):
        for start in range(0, len(line) or 1, size):
            lines.append(form(line[start : start + size], first=not start, last=start + size >= len(line)))
            lines += [form(between, "stdout")] if between else []
    return "".join(line + "\n" for line in lines).encode()


def _broken_at(width, line):
    parts = [""]
    for word in re.findall(r"[^ \t]*[ \t]|[^ \t]+", line):
        for piece in word if len(word) > width else [word]:
            if len(parts[-1]) + len(piece) > width:
                parts.append("")
            parts[-1] += piece
    return parts


def by_powershell(log, width=119):
    """Saves a log as `terraform 2> file` does in Windows PowerShell, by the rules in that shell's source."""
    first, *rest = log.decode().split("\n")
    notes = ["At line:1 char:1", "+ terraform apply 2> a.log", "+ ~~~~~~~~~~~~~~~~~~~~~~~~"]
    notes += ["    + FullyQualifiedErrorId : NativeCommandError", " "]
    lines = [f"terraform : {first}", *notes, *rest]
    return "\r\n".join(part for line in lines for part in _broken_at(width, line)).encode("utf-16")
