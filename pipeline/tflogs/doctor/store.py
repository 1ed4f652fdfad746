"""Checks that a store is whole and can be written, that runs arrive in it, and that they count."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tflogs.doctor.channels import check_routes
from tflogs.doctor.diagnosis import Diagnosis, failed, passed, warning
from tflogs.errors import TflogsError
from tflogs.notify.routes import Route
from tflogs.store import heartbeats
from tflogs.store.commits import tables_at_wrong_batch
from tflogs.store.delta import HARMLESS, DeltaStore, data_files
from tflogs.store.query import Database
from tflogs.store.state import damaged_commits
from tflogs.tables import TABLES, Table
from tflogs.text import counted

_RECENT_DAYS = 7
_NOTABLE_SHARE = 0.1
_MIN_FREE_BYTES = 1 << 30
_MAX_FOLDER_DEPTH = 3  # as of ledgers/schedule/_delta_log
_WRAP = "Run the jobs under `tflogs run`"
_REPORT = "Report it as a fault of tflogs, with the output of `tflogs explain RUN_ID`."
_VERIFY = "Run `tflogs verify`, which names what is damaged."
# By `runs.uncounted_reason`.
REMEDIES = {
    "no_run_start": f"{_WRAP}, or collect whole files that were written at TF_LOG=DEBUG.",
    "no_run_end": f"{_WRAP}, and keep the spool of a runner that is thrown away: see docs/collectors.md.",
    "log_level": "Unset TF_LOG, TF_LOG_CORE and TF_LOG_PROVIDER in those jobs, or set TF_LOG=DEBUG.",
    "interleaved": f"{_WRAP}, or give each Terraform process a TF_LOG_PATH of its own.",
    "crash_log": f"{_WRAP}, so that their healthy runs arrive too.",
    "reprinted": f"{_WRAP}, or ingest Terragrunt's whole console at TF_LOG=DEBUG.",
    "repeated": f"{_WRAP}, or keep the log file out of the artifacts and caches that jobs restore.",
    "unattributed_crash": f"{_WRAP}, which records Terraform's stderr too.",
    "maybe_cancelled": f"{_WRAP}, which sees the signal that cancels a job.",
    "over_limit": _REPORT,
    "rule_error": _REPORT,
    "lost_rows": "Only a backup brings those rows back. Later runs are not affected.",
}
_BY_REASON = """
    select uncounted_reason as reason, count(*) as runs, arg_max(run_id, seen_at) as latest_run
    from runs where seen_at >= $since and uncounted_reason is distinct from 'open'
    group by all order by runs desc, reason
"""


def open_store(location: str) -> DeltaStore | Diagnosis:
    """Returns the store, or why it cannot be opened."""
    try:
        return DeltaStore.existing(location)
    except (TflogsError, OSError) as error:
        return failed("store", f"{error}.", _access_remedy(location))


def check_store(store: DeltaStore, routes: Sequence[Route]) -> Iterator[Diagnosis]:
    writing = _check_writing(store)
    # A folder that this user may not enter would pass for damage.
    if writing.result != "failed" and (damage := _check_tables(store)):
        yield damage
        return
    yield writing
    try:
        yield from _check_runs(database := Database(store))
        yield from check_routes(routes, database)
    except (TflogsError, OSError) as error:
        yield failed("runs", f"The tables cannot be read: {error}.", _VERIFY)


def _access_remedy(location: str) -> str:
    if location.startswith("s3://"):
        return "Check TFLOGS_STORE, AWS_REGION and AWS_ENDPOINT_URL, and that the login may list, get, put and delete."
    return "Check TFLOGS_STORE, and run this as the user who runs `tflogs serve`."


def _check_writing(store: DeltaStore) -> Diagnosis:
    """A local store gets no trial write: one by root could leave a folder that the server cannot use."""
    remedy = _access_remedy(store.location)
    if not store.is_local:
        try:
            store.write(trial := f"{heartbeats.FOLDER}/.{uuid.uuid4().hex}", b"")
            store.delete(trial)
        except OSError as error:
            return failed("store", f"{store.location} cannot be written: {error}.", remedy)
    elif not os.access(store.location, os.W_OK):
        return failed("store", f"{store.location} cannot be written.", f"{remedy} The disk must not be read-only.")
    elif fault := _check_folders(Path(store.location)):
        return fault
    elif (free := shutil.disk_usage(store.location).free) < _MIN_FREE_BYTES:
        detail = f"The disk of {store.location} has {free / 1e6:,.0f} MB free. A server refuses logs"
        remedy = (
            "Enlarge the disk, or drop old text with `tflogs prune`, which frees the space after twice its --grace."
        )
        if store.is_nearly_full():
            remedy += " On a full disk, free a few megabytes first: `prune` has to write before it can delete."
            return failed("store", f"{detail} now.", remedy)
        return warning("store", f"{detail} before it is full.", remedy)
    served = "A server is" if heartbeats.is_served(store) else "No server is"
    return passed("store", f"{store.location} can be read and written. {served} running on it.")


def _check_folders(root: Path) -> Diagnosis | None:
    """Finds a folder in which this user may not write, or the store's owner, who may be another."""
    owner = root.stat().st_uid
    for folder, status in _folders(root):
        is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if owner != 0 and status.st_uid != owner and not is_shared:
            remedy = f"Give all of {root} to the server's user with `chown -R`, and run tflogs only as that user."
            return failed("store", f"{folder} belongs to another user, as after a command that root ran.", remedy)
        is_closed_to_owner = owner != 0 and status.st_uid == owner and status.st_mode & stat.S_IRWXU != stat.S_IRWXU
        if is_closed_to_owner or (not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and folder.exists()):
            remedy = f"Let the server's user write all of {root}, as with `chmod -R u+rwX`, and run this as that user."
            return failed("store", f"{folder} cannot be written.", remedy)
    return None


def _folders(folder: Path, depth: int = 0) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields a folder of a store with its status, and then those below it. A server may delete one meanwhile."""
    with suppress(FileNotFoundError):
        yield folder, folder.stat()
        if depth < _MAX_FOLDER_DEPTH:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in entries if entry.is_dir() and entry.name not in HARMLESS)
            for name in names:
                yield from _folders(folder / name, depth + 1)


def _check_tables(store: DeltaStore) -> Diagnosis | None:
    """Finds a table that does not open or is out of step, a damaged ledger, or a lost or cut file of rows."""
    try:
        for name in damaged_commits(store):
            return failed("store", f"{store.location}/{name} is damaged.", _VERIFY)
        for name, problem in tables_at_wrong_batch(store).items():
            return failed("store", f"{store.location}/{name} {problem}, as in a copy made during writes.", _VERIFY)
        for table in TABLES.values():
            expected = _file_sizes(store, table)
            found = {entry.name: entry.size for entry in store.list(table.name, recursive=True)}
            wrong = {name for name, size in expected.items() if found.get(name) != size}
            # Upkeep may have taken a file out of the table meanwhile.
            if wrong and (lost := wrong.intersection(_file_sizes(store, table))):
                return failed("store", f"{store.location}/{min(lost)} is missing or damaged.", _VERIFY)
    except TflogsError as error:
        return failed("store", f"{error}.", "If it is lost or damaged, restore a backup: see docs/operations.md.")
    except OSError as error:
        return failed("store", f"{store.location} cannot be read: {error}.", _access_remedy(store.location))
    return None


def _file_sizes(store: DeltaStore, table: Table) -> dict[str, int]:
    """Returns the size that a table's log gives each of its files, by the file's name in the store."""
    return {f"{table.name}/{file.path}": file.size for file in data_files(store.delta(table.name))}


def _check_runs(database: Database) -> Iterator[Diagnosis]:
    groups = database.read(_BY_REASON, {"since": datetime.now(UTC) - timedelta(days=_RECENT_DAYS)}).to_pylist()
    if not (total := sum(group["runs"] for group in groups)):
        [newest] = database.read("select max(seen_at) from runs")[0].to_pylist()
        detail = f"The newest is of {newest:%Y-%m-%d}." if newest else "The store has none."
        yield warning("runs", detail, "Run `tflogs doctor` in a CI job, to check the way from there to the server.")
        return
    in_rates = sum(group["runs"] for group in groups if group["reason"] is None)
    yield passed("runs", f"{in_rates:,} of {counted(total, 'run')} in the last {_RECENT_DAYS} days can enter a rate.")
    for group in groups:
        if group["reason"] and group["runs"] >= total * _NOTABLE_SHARE:
            detail = f"{group['runs']:,} cannot, for the reason {group['reason']}. The latest is {group['latest_run']}."
            diagnose = warning if in_rates else failed
            yield diagnose(
                "runs", detail, REMEDIES.get(group["reason"], "Upgrade tflogs: a later release stored them.")
            )
