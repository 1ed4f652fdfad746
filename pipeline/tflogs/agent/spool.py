"""The runner's disk: redacted chunks that wait to be sent, and how far each file has been read.

It is one SQLite file, so a chunk and the checkpoint that it moves are made durable together or not at all.

A log's latest chunk stays open while it is small and nobody has read it for sending. New text is merged into it, so a
runner whose server is slow or away builds up a few large chunks, and not one every few seconds. Reading a chunk seals
it: the server may have it from then on, even if its answer is lost, so it must never change again.
"""

import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from tflogs.errors import TflogsError
from tflogs.wire.protocol import Chunk, Header, pack, unpack

FORMAT_VERSION = 1
FILE_NAME = "spool.sqlite"
DEFAULT_MEGABYTES = 512
MAX_MERGED_BYTES = 1 << 20
_MAX_RESERVED_BYTES = 32 << 20

_SCHEMA = f"""
pragma auto_vacuum = full;
begin immediate;
create table if not exists chunks (source_id text, number integer, body blob, primary key (source_id, number));
create table if not exists checkpoints (source_id text primary key, checkpoint blob);
pragma user_version = {FORMAT_VERSION};
commit;
"""
# Collectors of several versions may share a spool. Those that do not know these tables pass them by.
# `start_states` is for a file that was truncated inside a key or a record, in whose middle the redactor must begin.
_ADDED_TABLES = """
create table if not exists open_chunks (source_id text primary key, number integer, body blob);
create table if not exists start_states (inode text primary key, state text);
"""

# Device, inode, size and time of change. While these hold, a file is not read again.
FileSignature = tuple[int, int, int, int]


class ChunkKey(NamedTuple):
    source_id: str
    number: int


class Checkpoint(msgspec.Struct, frozen=True):
    """How far a tailed file has been read."""

    header: Header  # of the latest chunk
    path: bytes
    signature: FileSignature
    redactor_state: str = ""  # for what follows that chunk, if the file is truncated there


class Spool:
    """The spool in a state folder. Threads and processes may share it."""

    def __init__(self, folder: Path, max_megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.path, self._max_bytes = folder / FILE_NAME, max_megabytes * 1e6
        self._lock = threading.Lock()
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700, parents=True)
            (folder / ".gitignore").write_text("*\n")  # it may lie in the checkout, which a job expects to be clean
        with self._errors_naming_the_file():
            self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            [(found,)] = self._database.execute("pragma user_version")
            if found > FORMAT_VERSION:
                raise TflogsError(
                    f"{self.path}: the spool has format {found}, newer than {FORMAT_VERSION}; upgrade tflogs"
                )
            if not found:
                self._database.executescript(_SCHEMA)
            self._database.executescript(_ADDED_TABLES)
        self._inode = self.path.stat().st_ino

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def is_deleted(self) -> bool:
        """Whether the file that is open here has lost its name. Nothing can be written to it then."""
        return not self.path.exists() or self.path.stat().st_ino != self._inode

    def is_full(self) -> bool:
        """Whether the file has reached its limit, or nearly its disk's. An empty spool is never full.

        It shrinks as chunks leave. That needs room for SQLite's journal, so a spool that filled its disk would stay so.
        """
        size = self.path.stat().st_size
        if size < self._max_bytes and shutil.disk_usage(self.path).free >= min(2 * size, _MAX_RESERVED_BYTES):
            return False
        with self._transaction() as database:
            return bool(database.execute("select 1 from chunks union all select 1 from open_chunks limit 1").fetchall())

    def is_half_full(self) -> bool:
        return 2 * self.path.stat().st_size >= self._max_bytes

    def add(self, chunk: Chunk, checkpoint: Checkpoint | None = None) -> Header:
        """Stores a log's next chunk, and the checkpoint after it.

        Returns the header as it is stored. If the chunk was merged into the one before it, it has that one's number.
        """
        source_id = chunk.header.source_id
        with self._transaction() as database:
            database.execute("begin immediate")
            for (body,) in database.execute("select body from open_chunks where source_id = ?", [source_id]).fetchall():
                if merged := _merge(unpack(body), chunk):
                    chunk = merged
                    database.execute("delete from open_chunks where source_id = ?", [source_id])
                else:
                    _seal(database, source_id)
            is_open = not chunk.header.last and _text_bytes(chunk) < MAX_MERGED_BYTES // 2
            row = (source_id, chunk.header.number, pack(chunk))
            database.execute(f"insert into {'open_chunks' if is_open else 'chunks'} values (?, ?, ?)", row)
            if checkpoint:
                _save(database, msgspec.structs.replace(checkpoint, header=chunk.header))
        return chunk.header

    def start_state(self, inode: tuple[int, int]) -> str:
        """Returns the state in which the redactor must begin to read that file."""
        with self._transaction() as database:
            rows = database.execute("select state from start_states where inode = ?", (str(inode),)).fetchall()
        return rows[0][0] if rows else ""

    def set_start_state(self, inode: tuple[int, int], state: str) -> None:
        with self._transaction() as database:
            database.execute("replace into start_states values (?, ?)", (str(inode), state))

    def keep_start_states(self, inodes: Iterable[tuple[int, int]]) -> None:
        """Forgets the start states of all files but these."""
        present = msgspec.json.encode(list(map(str, inodes))).decode()
        with self._transaction() as database:
            database.execute("delete from start_states where inode not in (select value from json_each(?))", (present,))

    def remove(self, chunks: Iterable[ChunkKey]) -> None:
        """Removes chunks that have been acknowledged."""
        with self._transaction() as database:
            database.executemany("delete from chunks where source_id = ? and number = ?", chunks)

    def waiting(self) -> list[ChunkKey]:
        """Lists all chunks, each log's in order, and the sealed ones from the oldest on."""
        query = """
            select source_id, number, 0 as is_open, rowid as age from chunks
            union all select source_id, number, 1, rowid from open_chunks order by is_open, age
        """
        with self._transaction() as database:
            return [ChunkKey(source_id, number) for source_id, number, *_order in database.execute(query)]

    def body(self, source_id: str, number: int) -> bytes | None:
        """Seals a chunk and returns it. None if another process that shares the spool has sent it meanwhile."""
        key, is_that_chunk = (source_id, number), "where source_id = ? and number = ?"
        with self._transaction() as database:
            if database.execute(f"select 1 from open_chunks {is_that_chunk}", key).fetchall():
                _seal(database, source_id)
            rows = database.execute(f"select body from chunks {is_that_chunk}", key).fetchall()
        return rows[0][0] if rows else None

    def checkpoints(self) -> list[Checkpoint]:
        with self._transaction() as database:
            rows = database.execute("select checkpoint from checkpoints").fetchall()
        return [msgspec.json.decode(row, type=Checkpoint) for (row,) in rows]

    def save(self, checkpoint: Checkpoint) -> None:
        with self._transaction() as database:
            _save(database, checkpoint)

    def forget(self, source_id: str, *, with_chunks: bool = False) -> None:
        """Drops a log's checkpoint, and on request its waiting chunks too."""
        with self._transaction() as database:
            for table in ["checkpoints", "chunks", "open_chunks"] if with_chunks else ["checkpoints"]:
                database.execute(f"delete from {table} where source_id = ?", [source_id])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors_naming_the_file(), self._database:
            yield self._database

    @contextmanager
    def _errors_naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TflogsError(f"{self.path}: {error}") from None


def _merge(earlier: Chunk, later: Chunk) -> Chunk | None:
    """Joins two consecutive chunks of a log, unless they are too large together or were redacted differently."""
    if _text_bytes(earlier) + _text_bytes(later) > MAX_MERGED_BYTES or earlier.header.kept != later.header.kept:
        return None
    header = msgspec.structs.replace(later.header, number=earlier.header.number)
    return Chunk(header, earlier.log + later.log, earlier.stderr + later.stderr, later.tail)


def _text_bytes(chunk: Chunk) -> int:
    return len(chunk.log) + len(chunk.stderr)


def _seal(database: sqlite3.Connection, source_id: str) -> None:
    database.execute("insert into chunks select * from open_chunks where source_id = ?", [source_id])
    database.execute("delete from open_chunks where source_id = ?", [source_id])


def _save(database: sqlite3.Connection, checkpoint: Checkpoint) -> None:
    row = (checkpoint.header.source_id, msgspec.json.encode(checkpoint))
    database.execute("replace into checkpoints values (?, ?)", row)
