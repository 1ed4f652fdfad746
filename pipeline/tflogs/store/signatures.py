"""What `reprocess` has made of crash signatures, so that a crash keeps its mute, its ticket and its alert."""

import msgspec

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.state import read_document

DOCUMENT = "signatures"
FORMAT_VERSION = 1


class Renames(msgspec.Struct):
    format: int = FORMAT_VERSION
    # Each old signature with its successors. There are several if its crashes were told apart.
    renamed: dict[str, list[str]] = {}

    def names(self, signature: str) -> set[str]:
        """Returns the signature and all of its later names."""
        found, waiting = {signature}, [signature]
        while waiting:
            later = set(self.renamed.get(waiting.pop(), ())) - found
            found |= later
            waiting += later
        return found


def read_renames(store: DeltaStore) -> Renames:
    """Returns the store's renames, without writing to it."""
    renames = read_document(store, DOCUMENT, Renames)
    if renames.format > FORMAT_VERSION:
        raise TflogsError(f"{store.location}: its signatures have format {renames.format}; upgrade tflogs")
    return renames
