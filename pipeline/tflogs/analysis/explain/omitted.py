"""Tells where the original log has the text that redaction left out, and which option would keep it."""

from collections.abc import Collection

from tflogs.redact.syntax import BODY_MASK, SCRIPT_MASK, TEXT_MASK, VALUE_MASK
from tflogs.store.query import Queries
from tflogs.tables import Row
from tflogs.text import counted, listed, one_line

_MAX_LINES = 5
# For each mark: what it stands for, and the option that keeps that.
_MARKS = {
    TEXT_MASK: ("Text of {provider}", "--keep-provider-text {provider}"),
    BODY_MASK: ("HTTP bodies", "--keep-http-bodies"),
    SCRIPT_MASK: ("Scripts and their output", "--keep-script-output"),
    VALUE_MASK: ("Values that the core quotes", None),
}
# A mark may go on with an error code.
_BY_OPENING = {mark.decode().removesuffix("]"): meaning for mark, meaning in _MARKS.items()}
_TEXT_OPENING = TEXT_MASK.decode().removesuffix("]")

# The records that `explain` shows come first, and then the latest.
_QUERY = f"""
select mark, case when mark = $text then provider end as provider, stream, count(*) as records,
    arg_max(
        line + len(string_split(message[:instr(message, mark)], chr(10))) - 1,
        case when list_contains($shown, line) then 1e15 else 0 end + seq, {_MAX_LINES}
    ) as lines
from (from events where run_id = $run and contains(message, ' omitted')), unnest($marks) as marks(mark)
where contains(message, mark) group by all order by all
"""


def omitted(tables: Queries, run_id: str, shown_lines: Collection[int]) -> list[Row]:
    """Returns a row for each kind of left-out text, with a few of its lines: `shown_lines` first."""
    parameters = {"run": run_id, "marks": list(_BY_OPENING), "text": _TEXT_OPENING, "shown": [0, *shown_lines]}
    rows = []
    for row in tables.read(_QUERY, parameters).to_pylist():
        what, option = _BY_OPENING[row["mark"]]
        provider = row["provider"] or "NAME"
        rows.append(
            {
                "what": what.format(
                    provider=f"provider {row['provider']}" if row["provider"] else "an unnamed provider"
                ),
                "stream": row["stream"],
                "records": row["records"],
                "lines": sorted(row["lines"]),
                "option": option and option.format(provider=provider),
            }
        )
    return rows


def omitted_sentence(row: Row, run: Row) -> str:
    """Puts one row of `omitted` into words."""
    lines = f"line{'s' if len(row['lines']) > 1 else ''} {listed(list(map(str, row['lines'])), _MAX_LINES)}"
    if row["stream"] == "stderr":
        place = f"{lines} of the run's stderr, in the job's output"
    elif run["runner"] and run["source"].startswith(f"{run['runner']}:"):  # `tflogs run` made the log itself
        place = f"{lines} of Terraform's log, of which the job kept no copy"
    else:
        place = f"{lines} of {'standard input' if run['source'] == '-' else run['source']}"
    among = "as at" if row["records"] > len(row["lines"]) else "at"
    remedy = f"`{row['option']}` keeps this." if row["option"] else "No option keeps this."
    return one_line(f"{row['what']}: {counted(row['records'], 'record')}, {among} {place}. {remedy}", 1000)
