"""What a run's changes, throttling and memory amount to, in plain words."""

from collections import Counter

from tflogs.analysis.explain.cause import tool_name
from tflogs.enrich.changes import ACTIONS
from tflogs.store.query import Queries
from tflogs.tables import Row
from tflogs.text import counted, duration, listed, memory_size, one_line

_MAX_PLUGINS = 5
_WAITS = """
select name, provider, epoch(seen_at) as start, duration_ms / 1000 as seconds from spans
where run_id = $run and kind = 'throttle' order by seen_at
"""
_PLUGIN_PEAKS = f"""
select coalesce(provider, "binary") as name, max(peak_memory_bytes) as peak_memory_bytes from plugins
where run_id = $run and peak_memory_bytes is not null group by 1 order by 2 desc, 1 limit {_MAX_PLUGINS}
"""


def change_sentences(run: Row) -> list[str]:
    """Returns a line each for the planned and the applied counts that the log shows, unless all are zero."""
    counts = {step: [run[f"{step}_{action}s"] for action in ACTIONS] for step in ("planned", "applied")}
    if not any(counts["planned"] + counts["applied"]):
        return []
    if run["command"] == "plan":
        del counts["applied"]
    return [
        f"{step.capitalize()}: {', '.join(map(counted, numbers, ACTIONS))}"
        for step, numbers in counts.items()
        if None not in numbers
    ]


def throttling(tables: Queries, run_id: str) -> Row | None:
    """Sums up a run's throttled requests, if it had any.

    `seconds` is the time during which any request waited for its retry, and null if the log shows no retry.
    """
    waits = tables.read(_WAITS, {"run": run_id}).to_pylist()
    if not waits:
        return None
    timed = [wait for wait in waits if wait["seconds"] is not None]
    operations = Counter(" ".join(filter(None, (wait["provider"], wait["name"]))) for wait in waits)
    return {
        "requests": len(waits),
        "retried": len(timed),
        "seconds": round(_seconds_covered(timed), 3) if timed else None,
        "operations": [name for name, _count in operations.most_common()],
    }


def _seconds_covered(waits: list[Row]) -> float:
    """Returns the time during which any of the waits lasted. They come in the order of their starts."""
    seconds, covered_until = 0.0, 0.0
    for wait in waits:
        end = wait["start"] + wait["seconds"]
        seconds += max(end - max(wait["start"], covered_until), 0)
        covered_until = max(covered_until, end)
    return seconds


def throttling_sentence(throttled: Row) -> str:
    what = f"Throttling: the API refused {counted(throttled['requests'], 'request')}"
    what += f" ({one_line(listed(throttled['operations'], 3))})."
    if throttled["seconds"] is None:
        return f"{what} The log does not show how long their retries waited."
    bound = "at least " if throttled["retried"] < throttled["requests"] else ""
    return f"{what} Waiting to retry took {bound}{duration(throttled['seconds'])}."


def memory(tables: Queries, run: Row) -> Row | None:
    """Returns what `tflogs run` measured of a run's memory, if anything."""
    measured = {name: run[name] for name in ("peak_memory_bytes", "memory_limit_bytes", "oom_killed")}
    plugins = tables.read(_PLUGIN_PEAKS, {"run": run["run_id"]}).to_pylist()
    return measured | {"plugins": plugins} if plugins or any(one is not None for one in measured.values()) else None


def memory_sentences(measured: Row, run: Row) -> list[str]:
    peaks = [{"name": tool_name(run), **measured}, *measured["plugins"]]
    sizes = [f"{one['name']} {memory_size(size)}" for one in peaks if (size := one["peak_memory_bytes"])]
    sentences = [one_line(f"Peaks: {', '.join(sizes)}")] if sizes else []
    if measured["memory_limit_bytes"]:
        sentences.append(f"The container's limit is {memory_size(measured['memory_limit_bytes'])}, for all together.")
    if measured["oom_killed"]:
        sentences.append("The kernel killed a process in the job's container for lack of memory during this run.")
    elif measured["oom_killed"] is not None and run["outcome"] != "ok":
        sentences.append("The kernel killed no process for lack of memory.")
    return sentences
