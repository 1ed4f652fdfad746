"""`tflogs ingest`."""

from collections import Counter

import click

from tflogs.cli import options
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.terminal import counted, note, progress_bar
from tflogs.cli.tuning import tune_for_streaming

_COUNTS = ("new", "grown", "known", "empty", "failed", "bytes", "runs", "uncounted", "crashes")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@options.store
@options.labels
@redaction_options
@options.workers
@options.output_format
def ingest(
    paths: tuple[str, ...],
    store: str,
    labels: dict[str, str],
    redaction: Redaction,
    jobs: int | None,
    scheduler: str | None,
    output_format: str,
) -> None:
    """Redact, enrich and store logs.

    PATHS are files, folders, s3://bucket/prefix or - for standard input: plain, compressed, zip or tar. A log that
    is stored already is skipped, and one that has grown is replaced. If a file is no log, the others are stored and the
    exit status is 1.

    \b
    Example:
      tflogs ingest logs/ --label repository=acme/network
    """
    tune_for_streaming()
    import pyarrow as pa

    from tflogs.cli.output import print_rows
    from tflogs.load.finding import find_inputs
    from tflogs.load.ingest import ingest, useful_processes
    from tflogs.load.workers import default_jobs, open_workers
    from tflogs.store.delta import DeltaStore

    policy = redaction.policy()
    inputs = list(find_inputs(paths, store))
    with (
        open_workers(scheduler, min(jobs or default_jobs(), useful_processes(inputs))) as workers,
        progress_bar(sum(one.size for one in inputs), unit="B", unit_scale=True) as progress,
    ):
        summary = ingest(inputs, DeltaStore.existing_or_new(store), policy, labels, workers, progress)
    for path, cause in summary.failures:
        note(f"tflogs: {path}: {cause}")
    counts = summary.counts()
    if output_format == "table":
        click.echo(_in_words(counts))
    else:
        print_rows(pa.table({name: [counts[name]] for name in _COUNTS}), output_format)
    if summary.failures:
        raise SystemExit(1)


def _in_words(counts: Counter[str]) -> str:
    stored = counts["new"] + counts["grown"]
    sentences = ["Nothing new to store."]
    if stored:
        found = f"{counted(counts['runs'], 'run')}, {counted(counts['crashes'], 'crash', 'crashes')}"
        sentences = [f"Stored {counted(stored, 'log')} ({counts['bytes'] / 1e6:,.1f} MB): {found}."]
    remarks = {"grown": "had grown", "known": "stored already", "empty": "empty", "failed": "failed"}
    sentences += [f"{counted(counts[name], 'file')} {remark}." for name, remark in remarks.items() if counts[name]]
    if counts["uncounted"]:
        why = f"tflogs sql 'select source, uncounted_reason from runs'{options.store_argument()}"
        sentences.append(f"{counted(counts['uncounted'], 'run')} cannot enter a rate; `{why}` says why.")
    return " ".join(sentences)
