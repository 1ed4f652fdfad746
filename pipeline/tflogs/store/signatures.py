"""What `reprocess` has made of crash signatures, so that a crash keeps its mute, its ticket and its alert.

A signature can hold the opening words of a panic. So once no stored crash has it, the ledgers keep only its digest.
"""

import hashlib
from collections import defaultdict
from functools import cached_property

import msgspec

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.store.state import read_document

DOCUMENT = "signatures"
FORMAT_VERSION = 1
_DIGEST_MARK = "#"


class Renames(msgspec.Struct):
    format: int = FORMAT_VERSION
    # Each old signature with its successors. There are several if its crashes were told apart.
    renamed: dict[str, list[str]] = {}


class SignatureHistory:
    """Follows signatures, and their digests, through a store's renames."""

    def __init__(self, store: DeltaStore, renames: Renames) -> None:
        self._store, self.renames = store, renames
        self._successors: defaultdict[str, set[str]] = defaultdict(set)
        for old, new in renames.renamed.items():
            self._successors[digest(old)].update(new)

    def names(self, signature: str) -> set[str]:
        """Returns the signature and all of its later names. A digest counts only while a stored crash has it."""
        found, waiting = {signature}, [signature]
        while waiting:
            later = self._successors[digest(waiting.pop())] - found
            found |= later
            waiting += later
        digests = set(filter(_is_digest, found))
        return (found - digests) | {self._stored[one] for one in digests if one in self._stored}

    @cached_property
    def _stored(self) -> dict[str, str]:
        return {digest(signature): signature for signature in stored_signatures(self._store)}


def read_renames(store: DeltaStore) -> SignatureHistory:
    """Returns the store's renames, without writing to it."""
    renames = read_document(store, DOCUMENT, Renames)
    if renames.format > FORMAT_VERSION:
        raise TflogsError(f"{store.location}: its signatures have format {renames.format}; upgrade tflogs")
    return SignatureHistory(store, renames)


def stored_signatures(store: DeltaStore) -> set[str]:
    return set(Database(store).read("select distinct signature from crashes")["signature"].to_pylist())


def digest(signature: str) -> str:
    """Returns what stands for a signature without its words. A digest stands for itself."""
    return signature if _is_digest(signature) else _DIGEST_MARK + hashlib.sha256(signature.encode()).hexdigest()[:32]


def _is_digest(name: str) -> bool:
    return name.startswith(_DIGEST_MARK)
