"""Takes the words of erased and redacted panics out of the ledgers, which remember crashes by their signatures."""

from collections.abc import Callable

from msgspec.structs import replace

from tflogs.notify.alerts import Kind
from tflogs.notify.state import SCHEDULE_DOCUMENT, NotifyState, SharedState
from tflogs.store import state
from tflogs.store.delta import DeltaStore
from tflogs.store.signatures import DOCUMENT, Renames, digest, read_renames, stored_signatures
from tflogs.text.keys import split_namespace, with_namespace_in


def hide_lost_signatures(store: DeltaStore) -> None:
    """Replaces each signature that no stored crash has by its digest. Mutes and alerts still know it by that."""
    if read_renames(store).renames.renamed:
        state.StateDocument(store, DOCUMENT, Renames).update(lambda renames: _in_renames(renames, _hider(store)))
    if SCHEDULE_DOCUMENT in store.children(state.FOLDER):
        SharedState(store).update(lambda schedule: _in_schedule(schedule, _hider(store)))


def _hider(store: DeltaStore) -> Callable[[str], str]:
    """Returns what a key becomes. Call it after reading a ledger, whose new crashes would otherwise seem lost."""
    stored = stored_signatures(store)

    def hidden(key: str) -> str:
        signature, namespace = split_namespace(key)
        return key if signature in stored else with_namespace_in(digest(signature), namespace)

    return hidden


def _in_renames(renames: Renames, hidden: Callable[[str], str]) -> Renames | None:
    renamed: dict[str, list[str]] = {}
    for old, new in renames.renamed.items():
        renamed[hidden(old)] = sorted({*renamed.get(hidden(old), ()), *map(hidden, new)})
    return None if renamed == renames.renamed else replace(renames, renamed=renamed)


def _in_schedule(schedule: NotifyState, hidden: Callable[[str], str]) -> NotifyState | None:
    """The notice of a lost crash goes whole: the list of signatures is enough to prevent a second alert."""
    lost = {key for key, notice in schedule.notices.items() if notice.kind == Kind.CRASH.name and hidden(key) != key}
    changed = replace(
        schedule,
        signatures=list(dict.fromkeys(map(hidden, schedule.signatures))),
        notices={key: notice for key, notice in schedule.notices.items() if key not in lost},
    )
    return None if changed == schedule else changed
