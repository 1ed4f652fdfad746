"""`tflogs explain`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.database import open_database
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.settings import F, option
from tflogs.cli.terminal import note
from tflogs.cli.triage import triage_options
from tflogs.cli.tuning import tune_for_streaming
from tflogs.errors import BadInputError, TflogsError, UsageError
from tflogs.text import one_line

if TYPE_CHECKING:
    from tflogs.analysis.explain.story import Story
    from tflogs.redact.policy import Policy

_RUN_ID = re.compile(r"[0-9a-f]{8,}-\d+")
_SIGNATURE = re.compile(r"v\d+:[^:]+:.+")
_STDOUT = "-"
_RUN_COLUMNS = ("run_id", "source", "first_line", "tool", "tool_version", "command", "outcome")
_TABLES = ("crashes", "errors", "in_flight", "last_lines", "walks", "slowest")
_PLACE_COLUMNS = ("repository", "stack", "job", "job_url")
_FINDINGS = ("fleet", "since_last_good_run", "throttling", "memory", "omitted")
_COUNT_COLUMNS = tuple(
    f"{step}_{kind}" for step in ("planned", "applied") for kind in ("creates", "updates", "deletes")
)
_COLUMNS = (*_RUN_COLUMNS, "cause", *_TABLES, *_FINDINGS, *_PLACE_COLUMNS, *_COUNT_COLUMNS, "uncounted_reason")


def _output_file(flag: str, name: str, what: str) -> Callable[[F], F]:
    """Returns an option whose FILE may be left out, to print the document."""
    return option(
        flag, name, is_flag=False, flag_value=_STDOUT, metavar="[FILE]", help=f"Write {what} to FILE, or print it."
    )


def _target(context: click.Context, parameter: click.Parameter, target: str | None) -> str:
    """Requires the argument, with a hint where an option has taken it for its FILE."""
    if target is None:
        # Options are read before an argument that is missing.
        taken = [flag for flag in ("html", "issue") if context.params.get(f"{flag}_file") not in (None, _STDOUT)]
        hint = f"--{taken[0]} took the name after it as the file to write; name the log first." if taken else None
        raise click.MissingParameter(hint, context, parameter)
    return target


@click.command()
@click.argument("target", metavar="FILE|RUN_ID|SIGNATURE", required=False, callback=_target)
@options.store
@_output_file("--html", "html_file", "the timeline as an HTML page")
@_output_file("--issue", "issue_file", "a bug report for the provider's maintainers")
@option("--most-runs", type=options.COUNT, default=10, show_default=True, help="Of one file; 0 for all.")
@redaction_options
@triage_options
@options.output_format
def explain(
    target: str,
    store: str,
    html_file: str | None,
    issue_file: str | None,
    most_runs: int,
    redaction: Redaction,
    muted: tuple[str, ...],
    tickets: dict[str, str],
    output_format: str,
) -> None:
    """Tell how a run ended, why, and where its time went.

    A file needs no store. If there is one, it adds what the fleet has seen of the same crash. A signature, as
    `tflogs crashes` prints it, stands for the latest run with that crash.

    \b
    Example:
      tflogs explain terraform.log --html timeline.html --issue bug.md
    """
    tune_for_streaming()
    _check_outputs(target, html_file, issue_file)
    if _SIGNATURE.fullmatch(target) and not Path(target).exists():
        target = _latest_run(store, target)
    is_run = bool(_RUN_ID.fullmatch(target)) and not Path(target).exists()
    stories = [_story_of_run(store, target)] if is_run else _stories_of_file(target, redaction.policy(), most_runs)
    if (options.is_store_named() or Path(store).is_dir()) and any(one.crashes for one in stories):
        _add_fleet(stories, store, muted, tickets)
    if _STDOUT not in (html_file, issue_file):
        _print(stories, output_format, is_run)
    _write_documents(stories, html_file, issue_file)


def _story_of_run(store: str, run_id: str) -> "Story":
    from tflogs.analysis.events import around_run
    from tflogs.analysis.explain.history import since_last_good_run
    from tflogs.analysis.explain.story import story

    opened = open_database(store).snapshot.store
    told = story(around_run(opened, run_id), run_id)
    if told.run["outcome"] != "ok":
        told.since_last_good_run = since_last_good_run(opened, told.run)
    return told


def _latest_run(store: str, signature: str) -> str:
    """Returns the id of the latest run with that crash."""
    from tflogs.analysis.crashes import latest_run

    run_id = latest_run(open_database(store), signature)
    note(f"The latest run with this crash is {run_id}.")
    return run_id


def _check_outputs(target: str, *files: str | None) -> None:
    """Refuses options by which a document would overwrite the log or the other document."""
    if files.count(_STDOUT) > 1:
        raise UsageError("only one of --html and --issue can be printed; give the other a FILE")
    places = [Path(name).resolve() for name in files if name]
    if len(set(places)) < len(places) or (target != "-" and Path(target).resolve() in places):
        raise UsageError("the log, --html and --issue each need a file of their own")


def _stories_of_file(path: str, policy: "Policy", most: int) -> list["Story"]:
    from tflogs.analysis.explain.loose import loose_tables
    from tflogs.analysis.explain.story import chosen_runs, story
    from tflogs.load.finding import find_inputs
    from tflogs.load.inputs import read_chunks

    inputs = [] if Path(path).is_dir() else list(find_inputs([path]))
    if len(inputs) != 1:
        raise UsageError(f"{path}: explain takes one log; ingest a folder or an archive, and give a run's id")
    try:
        with loose_tables(path, (chunk for chunk, _share in read_chunks(inputs[0])), policy) as tables:
            run_ids, total = chosen_runs(tables, most or None)
            stories = [story(tables, run_id) for run_id in run_ids]
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None
    if total > len(stories):
        note(f"These are {len(stories)} of {total:,} runs, chosen crashes first; --most-runs 0 explains all.")
    return stories


def _add_fleet(stories: list["Story"], store: str, muted: tuple[str, ...], tickets: dict[str, str]) -> None:
    """Adds to each story what the store shows of its crashes."""
    from tflogs.analysis.explain.fleet import Fleet
    from tflogs.analysis.triage import Triage
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Database

    try:
        folder = DeltaStore.existing(store)
        fleet = Fleet.of(Database(folder), Triage.of(folder, muted, tickets))
    except (TflogsError, OSError) as error:  # the run's own story needs no store
        note(f"Not compared with the fleet: {error}")
        return
    for one in stories:
        one.fleet = fleet.remarks(one.crashes)


def _print(stories: list["Story"], output_format: str, has_ids: bool) -> None:
    from tflogs.cli.output import print_records

    if output_format != "table":
        print_records(_COLUMNS, (_record(one, has_ids) for one in stories), output_format)
        return
    for index, one in enumerate(stories):
        place = one_line(f"{one.run['source']}:{one.run['first_line']}", 1000)
        if index:
            click.echo()
        click.echo("\n  ".join([f"{place}: {one.headline}", *one.where, *one.cause]))
        for heading, lines in one.sections().items():
            click.echo("\n  ".join([f"\n{heading}:", *lines]))


def _record(one: "Story", has_id: bool) -> dict[str, Any]:
    """Returns a story as one record, without the columns that only serve the store or a query."""
    inner = ("total", "run_id", "source_id", "seen_at")
    tables = {
        name: [{key: value for key, value in row.items() if key not in inner} for row in getattr(one, name)]
        for name in _TABLES
    }
    findings = {name: getattr(one, name) for name in ("cause", *_FINDINGS)}
    return one.run | tables | findings | {"run_id": one.run["run_id"] if has_id else None}


def _write_documents(stories: list["Story"], html_file: str | None, issue_file: str | None) -> None:
    from tflogs.analysis.explain.issue import bug_reports
    from tflogs.analysis.explain.timeline import page

    for name, make in ((html_file, page), (issue_file, bug_reports)):
        if name:
            document = make(stories).encode()
            with click.open_file(name, "wb") as file:
                file.write(document)
