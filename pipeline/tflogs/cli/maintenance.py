"""`tflogs compact`, `prune`, `reprocess` and `verify`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from tflogs.cli import options
from tflogs.cli.jobs import check_grace_beside_a_server, checked_retention, grace_option, retention_options
from tflogs.cli.opensearch import cluster_options
from tflogs.cli.redaction import Redaction, redaction_options
from tflogs.cli.settings import option
from tflogs.cli.terminal import counted, note, printable, progress_bar
from tflogs.errors import TflogsError
from tflogs.search.settings import Cluster
from tflogs.text import listed

if TYPE_CHECKING:
    from tflogs.store.delta import DeltaStore

_SECONDS_FOR_OPENSEARCH = 120


def _open(location: str, grace: timedelta) -> "DeltaStore":
    from tflogs.store.delta import DeltaStore
    from tflogs.store.heartbeats import is_served

    store = DeltaStore.existing(location)
    if is_served(store):
        check_grace_beside_a_server(grace)
    return store


@click.command()
@options.store
@grace_option
@options.output_format
def compact(store: str, grace: timedelta, output_format: str) -> None:
    """Merge small files, and delete those whose grace period is over.

    \b
    Example:
      tflogs compact --store /var/lib/tflogs
    """
    from tflogs.maintenance.compact import compact
    from tflogs.maintenance.sweep import sweep

    opened = _open(store, grace)
    counts = compact(opened) + sweep(opened, grace)
    merged = f"Merged {counted(counts['merged'], 'file')} into {counts['written']:,}."
    sentences = [merged if counts["merged"] else "Nothing to merge.", _deleted(counts)]
    _print(output_format, sentences, counts, "merged", "written", "deleted", "bytes")


@click.command()
@options.store
@retention_options
@click.option("--erase-run", "run_ids", multiple=True, metavar="RUN_ID", help="Erase this run for good; repeatable.")
@click.option("--erase-repository", "repositories", multiple=True, metavar="NAME", help="And all runs of this one.")
@option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@grace_option
@cluster_options(level=False, help="Prune this cluster too.")
@options.output_format
def prune(
    store: str,
    keep_raw: timedelta | None,
    keep_events: timedelta | None,
    keep_indexed: timedelta | None,
    run_ids: tuple[str, ...],
    repositories: tuple[str, ...],
    dry_run: bool,
    grace: timedelta,
    cluster: Cluster | None,
    output_format: str,
) -> None:
    """Drop old raw text and events, or erase runs.

    Retention leaves the other tables, so rates and crashes reach back as far as before. An erased run goes from all
    tables and from the raw text at once, and is not stored again.

    \b
    Examples:
      tflogs prune --keep-raw 90d --keep-events 30d --dry-run
      tflogs prune --erase-run 5f0c2a9e71b4d683-2 --opensearch https://search.example:9200
    """
    from tflogs.maintenance.erase import erase
    from tflogs.maintenance.prune import prune
    from tflogs.maintenance.sweep import sweep

    retention = checked_retention(cluster, keep_raw, keep_events, keep_indexed)
    opened = _open(store, grace)
    sentences, runs, reports = [], list[str](), list[str]()
    if run_ids or repositories:
        runs, reports = erase(opened, run_ids, repositories, grace, dry_run=dry_run)
        sentences.append(f"{'Would erase' if dry_run else 'Erased'} {counted(len(runs), 'run')}")
        sentences[-1] += f": {listed(runs, 10)}." if runs else "."
        if reports:
            sentences.append(f"Reports that may quote them {'would go' if dry_run else 'went'} too: {listed(reports)}.")
        if not dry_run:
            _index(opened, cluster, done=" ".join(sentences))
    counts = prune(opened, retention, cluster, dry_run=dry_run)
    if retention.is_set:
        parts = [f"the raw text of {counted(counts['logs'], 'log')}", f"{counted(counts['events'], 'event')}"]
        parts.append(f"{counted(counts['indexed'], 'event')} in OpenSearch")
        chosen = [part for part, duration in zip(parts, retention, strict=True) if duration is not None]
        sentences.append(f"{'Would drop' if dry_run else 'Dropped'} {', '.join(chosen)}.")
    if not sentences:
        sentences.append("No retention is set, so all is kept; see --keep-raw and --keep-events.")
    if not dry_run:
        counts += sweep(opened, grace)
        if run_ids or repositories:
            _tell_of_uncommitted_text(opened)
    figures = {name: counts[name] for name in ("logs", "events", "indexed", "deleted", "bytes")}
    figures_and_runs = {**figures, "erased_runs": runs, "reports": reports}
    _print(output_format, [*sentences, _deleted(counts)], figures_and_runs, *figures_and_runs)


@click.command()
@options.store
@options.period
@redaction_options
@option("--drop-http-bodies", is_flag=True, help="Also take out the HTTP bodies that were stored on request.")
@option("--drop-kept-text", is_flag=True, help="Also take out all text stored on request, but what --keep-* names.")
@option("--drop-damaged", is_flag=True, help="First give up the files that `tflogs verify` finds missing or damaged.")
@grace_option
@options.workers
@cluster_options(level=False, help="Index into this cluster afterwards.")
@options.output_format
def reprocess(
    store: str,
    since: datetime | None,
    until: datetime | None,
    redaction: Redaction,
    drop_http_bodies: bool,
    drop_kept_text: bool,
    drop_damaged: bool,
    grace: timedelta,
    jobs: int | None,
    scheduler: str | None,
    cluster: Cluster | None,
    output_format: str,
) -> None:
    """Rebuild the tables from raw text, with today's rules, signatures and redaction.

    --since and --until choose logs by when they arrived. Runs whose raw text is pruned stay, and are
    redacted in place. The replaced files are deleted at once.

    \b
    Example:
      tflogs reprocess --since 30d --redact 'acme_[0-9a-f]{32}'
    """
    from tflogs.load.workers import default_jobs, open_workers
    from tflogs.maintenance.drop_damaged import drop_damaged as drop
    from tflogs.maintenance.purge import purge_replaced
    from tflogs.maintenance.reprocess import reprocess
    from tflogs.maintenance.sweep import sweep
    from tflogs.maintenance.text import Cleaning
    from tflogs.store.query import Period

    cleaning = Cleaning(redaction.policy(drop_http_bodies=drop_http_bodies), drop_kept_text)
    period = Period(since, until)
    with open_workers(scheduler, jobs or default_jobs()) as workers, _progress() as progress:
        opened = _open(store, grace)
        losses = drop(opened, period) if drop_damaged else Counter[str]()
        summary = reprocess(opened, cleaning, period, workers, progress)
    purge_replaced(opened, grace)
    sweep(opened, grace)
    if summary.counts["redacted"] or redaction.redact:
        _tell_of_uncommitted_text(opened)
    for path, cause in summary.failures:
        note(f"tflogs: {path}: {cause}; see `tflogs verify`")
    if unchecked := summary.counts["unchecked"]:
        note(
            f"tflogs: the store has pruned the text and events of {counted(unchecked, 'log')}; if OpenSearch still has "
            "those events, they are not redacted, and `tflogs index --rebuild` drops them"
        )
    if redaction.redact:
        note(
            "tflogs: the store does not remember --redact, so to mask the text in new lines too, set `redact` at the "
            "top of the tflogs.toml of `serve`, `ingest`, `run` and `collect`, and restart those that are running"
        )
    if cluster:
        _index(opened, cluster, done="The store is reprocessed.")
    counts = summary.counts + losses + Counter(renamed=len(summary.renamed), failed=len(summary.failures))
    sentences = [f"Reprocessed {counted(counts['changed'] + counts['same'], 'log')}; {counts['changed']:,} changed."]
    sentences += _remarks(
        counts,
        redacted=("Took text out of {}.", "log"),
        pruned=("Kept {} without raw text.", "log"),
        open=("Left {} that had not ended.", "log"),
        renamed=("Renamed {}.", "signature"),
        dropped=("Gave up {}.", "damaged file"),
        cut=("Ended {} whose chunks are lost; the rows stay, without raw text.", "open log"),
        incomplete=("{} without raw text may have lost rows for good.", "log"),
        uncounted=("Took {} of the files' days out of the rates, with the uncounted_reason lost_rows.", "run"),
    )
    if reports := sorted(summary.reports):
        sentences.append(f"Reports that may quote the text went too: {listed(reports)}.")
        sentences.append("`tflogs report --week` makes them again.")
    names = ["changed", "same", "redacted", "pruned", "open", "renamed", "dropped", "failed", "reports"]
    names += ["cut", "incomplete", "uncounted"]
    _print(output_format, sentences, {name: counts[name] for name in names} | {"reports": reports}, *names)
    if summary.failures:
        raise SystemExit(1)


@click.command()
@options.store
@options.period
@cluster_options(level=False, help="Compare this cluster too.")
@options.output_format
def verify(
    store: str, since: datetime | None, until: datetime | None, cluster: Cluster | None, output_format: str
) -> None:
    """Compare raw text, tables and OpenSearch, and say what fixes each difference.

    --since and --until choose logs by when they arrived. The exit status is 1 if anything differs.

    \b
    Example:
      tflogs verify --since 7d --opensearch https://search.example:9200
    """
    from tflogs.maintenance.verify import Finding, verify
    from tflogs.store.delta import DeltaStore
    from tflogs.store.query import Period

    with _progress() as progress:
        counts, findings = verify(DeltaStore.existing(store), Period(since, until), cluster, progress)
    if output_format != "table":
        from tflogs.cli.output import print_records

        print_records(Finding._fields, [finding._asdict() for finding in findings], output_format)
    else:
        for finding in findings:
            click.echo(printable(f"{finding.subject}: {finding.problem}\n  Fix: {finding.mend}"))
        agreed = f"{counted(counts['compared'], 'log')} and the tables{' and OpenSearch' * bool(cluster)} agree."
        remarks = _remarks(
            counts,
            pruned=("Skipped {} without raw text.", "log"),
            open=("Skipped {} still arriving.", "log"),
            waiting=("OpenSearch has yet to get {}; `tflogs index` sends them.", "changed log"),
        )
        click.echo(" ".join([f"{counted(len(findings), 'difference')}." if findings else agreed, *remarks]))
    if findings:
        raise SystemExit(1)


def _tell_of_uncommitted_text(opened: "DeltaStore") -> None:
    from tflogs.maintenance.purge import count_uncommitted_texts

    if count := count_uncommitted_texts(opened):
        note(
            f"tflogs: the text may still be in {counted(count, 'file')} that a running or killed writer has not "
            "committed; `tflogs compact` deletes such files after two grace periods, or at once with --grace 0, "
            "which is safe only while nothing else runs"
        )


def _index(opened: "DeltaStore", cluster: Cluster | None, *, done: str) -> None:
    """Brings OpenSearch up to a change of the store. If that fails, the error still tells what was `done`."""
    if not cluster:
        note("tflogs: if OpenSearch has these runs, they stay there until `tflogs index` or a server's indexer runs")
        return
    from tflogs.search.indexer import Indexer
    from tflogs.search.retries import with_retries

    try:
        with_retries(Indexer(opened, cluster).catch_up, _SECONDS_FOR_OPENSEARCH)
    except TflogsError as error:
        raise TflogsError(f"{done} But OpenSearch keeps the old rows until `tflogs index` succeeds: {error}") from error


@contextmanager
def _progress() -> Iterator[Callable[[float], object]]:
    with progress_bar(100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as add:
        yield lambda share: add(share * 100)


def _remarks(counts: Counter[str], **wordings: tuple[str, str]) -> list[str]:
    return [text.format(counted(counts[name], noun)) for name, (text, noun) in wordings.items() if counts[name]]


def _deleted(counts: Counter[str]) -> str:
    return f"Deleted {counted(counts['deleted'], 'unused file')} ({counts['bytes'] / 1e6:,.1f} MB)." * bool(
        counts["deleted"]
    )


def _print(output_format: str, sentences: Sequence[str], figures: dict[str, Any], *names: str) -> None:
    if output_format == "table":
        click.echo(printable(" ".join(filter(None, sentences))))
    else:
        from tflogs.cli.output import print_records

        print_records(names, [figures], output_format)
