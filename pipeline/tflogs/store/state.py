"""A small document that all processes of a store share, and that only one of them can change at a time."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec
import pyarrow as pa
from deltalake.exceptions import CommitFailedError, DeltaError

from tflogs.errors import TflogsError
from tflogs.store.delta import SEE_VERIFY, DeltaStore, naming_failures

T = TypeVar("T", bound=msgspec.Struct)

# The document is the metadata of the latest commit to a Delta table without rows, which lends it atomic commits.
_SCHEMA = pa.schema([("unused", pa.bool_())])
_KEY = "document"
FOLDER = "ledgers"


class StateDocument(Generic[T]):
    """Opening it makes it if it is missing. Until the first change, each field of `kind` has its default."""

    def __init__(self, store: DeltaStore, name: str, kind: type[T]) -> None:
        self._store, self._name = store, f"{FOLDER}/{name}"
        self._delta = store.create_delta(self._name, _SCHEMA)
        self._kind = kind

    def read(self) -> T:
        with naming_failures(self._delta.table_uri):
            try:
                self._delta.update_incremental()
                return msgspec.json.decode(next(iter(self._delta.history(1))).get(_KEY, "{}"), type=self._kind)
            except (DeltaError, msgspec.DecodeError) as error:
                raise TflogsError(f"{self._store.location}/{self._name} cannot be read; {SEE_VERIFY}") from error

    def update(self, change: Callable[[T], T | None]) -> T | None:
        """Stores what `change` makes of the document, unless that is None. It is called again after a lost race."""
        while (document := change(self.read())) is not None:
            version = self._delta.version()
            try:
                self._store.commit(self._name, self._delta, [], {_KEY: msgspec.json.encode(document).decode()})
            except CommitFailedError:
                self._delta.update_incremental()
                if self._delta.version() == version:
                    raise
            else:
                break
        return document


def read_document(store: DeltaStore, name: str, kind: type[T]) -> T:
    """Returns a document, or its default if it is missing. It writes nothing, since a reader may have no right to."""
    return StateDocument(store, name, kind).read() if store.list(f"{FOLDER}/{name}/_delta_log") else kind()


def damaged_commits(store: DeltaStore) -> Iterator[str]:
    """Yields the name of each document's latest commit that is empty, or is not whole lines of JSON."""
    for name in store.children(FOLDER):
        if (commit := store.last_commit(f"{FOLDER}/{name}")) and not _is_whole(store.read(commit.name)):
            yield commit.name


def _is_whole(commit: bytes) -> bool:
    try:
        return bool(msgspec.json.Decoder().decode_lines(commit))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
