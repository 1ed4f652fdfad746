"""A small document that all processes of a store share, and that only one of them can change at a time."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
import pyarrow as pa
from deltalake.exceptions import CommitFailedError

from tflogs.store.delta import DeltaStore

T = TypeVar("T", bound=msgspec.Struct)

# The document is the metadata of the latest commit to a Delta table without rows, which lends it atomic commits.
_SCHEMA = pa.schema([("unused", pa.bool_())])
_KEY = "document"


class StateDocument(Generic[T]):
    """Every field of `kind` needs a default, which is its value until the first change."""

    def __init__(self, folder: DeltaStore, name: str, kind: type[T]) -> None:
        self._folder, self._name = folder, f"ledgers/{name}"
        self._delta = folder.create_delta(self._name, _SCHEMA)
        self._kind = kind

    def read(self) -> T:
        self._delta.update_incremental()
        return msgspec.json.decode(next(iter(self._delta.history(1))).get(_KEY, "{}"), type=self._kind)

    def update(self, change: Callable[[T], T | None]) -> T | None:
        """Store what `change` makes of the document, unless that is None. It is called again after a lost race."""
        while (document := change(self.read())) is not None:
            version = self._delta.version()
            try:
                self._folder.commit(self._name, self._delta, [], {_KEY: msgspec.json.encode(document).decode()})
            except CommitFailedError:
                self._delta.update_incremental()
                if self._delta.version() == version:
                    raise
            else:
                break
        return document
