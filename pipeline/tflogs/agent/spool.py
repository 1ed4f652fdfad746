"""The runner's disk: redacted chunks that wait to be sent, and how far each file has been read.

It is one SQLite file, so a chunk and the checkpoint that it moves are made durable together or not at all.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tflogs.errors import TflogsError
from tflogs.wire.protocol import Chunk, Header, pack

FORMAT_VERSION = 1
FILE_NAME = "spool.sqlite"
DEFAULT_MEGABYTES = 512

_SCHEMA = f"""
pragma auto_vacuum = full;
begin immediate;
create table if not exists chunks (source_id text, number integer, body blob, primary key (source_id, number));
create table if not exists checkpoints (source_id text primary key, checkpoint blob);
pragma user_version = {FORMAT_VERSION};
commit;
"""
# For a file that was truncated inside a key or a record: the state in which the redactor must begin to read it.
_START_STATES = "create table if not exists start_states (inode text primary key, state text)"

# Device, inode, size and time of change. While these hold, a file is not read again.
Signature = tuple[int, int, int, int]


class Checkpoint(msgspec.Struct, frozen=True):
    header: Header  # of the latest chunk
    path: bytes
    signature: Signature
    redactor_state: str = ""  # after that chunk


class Spool:
    def __init__(self, folder: Path, most_megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.path, self._most_bytes = folder / FILE_NAME, most_megabytes * 1e6
        self._lock = threading.Lock()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._named_cause():
            self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            [(found,)] = self._database.execute("pragma user_version")
            if found > FORMAT_VERSION:
                raise TflogsError(
                    f"{self.path}: the spool has format {found}, newer than {FORMAT_VERSION}; upgrade tflogs"
                )
            if not found:
                self._database.executescript(_SCHEMA)
            self._database.execute(_START_STATES)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def is_full(self) -> bool:
        """The file shrinks as chunks leave it. There is always room for one."""
        if self.path.stat().st_size < self._most_bytes:
            return False
        with self._transaction() as database:
            return bool(database.execute("select 1 from chunks limit 1").fetchall())

    def add(self, chunk: Chunk, checkpoint: Checkpoint | None = None) -> None:
        header, body = chunk.header, pack(chunk)
        with self._transaction() as database:
            database.execute("insert into chunks values (?, ?, ?)", (header.source_id, header.number, body))
            if checkpoint:
                database.execute(
                    "replace into checkpoints values (?, ?)", (header.source_id, msgspec.json.encode(checkpoint))
                )

    def start_state(self, inode: tuple[int, int]) -> str:
        with self._transaction() as database:
            rows = database.execute("select state from start_states where inode = ?", (str(inode),)).fetchall()
        return rows[0][0] if rows else ""

    def set_start_state(self, inode: tuple[int, int], state: str) -> None:
        with self._transaction() as database:
            database.execute("replace into start_states values (?, ?)", (str(inode), state))

    def keep_start_states(self, inodes: Iterable[tuple[int, int]]) -> None:
        """Forgets those of all other files."""
        present = msgspec.json.encode(list(map(str, inodes))).decode()
        with self._transaction() as database:
            database.execute("delete from start_states where inode not in (select value from json_each(?))", (present,))

    def remove(self, chunks: Iterable[tuple[str, int]]) -> None:
        with self._transaction() as database:
            database.executemany("delete from chunks where source_id = ? and number = ?", chunks)

    def waiting(self) -> list[tuple[str, int]]:
        """The source and number of each chunk, the oldest first."""
        with self._transaction() as database:
            return database.execute("select source_id, number from chunks order by rowid").fetchall()

    def body(self, source_id: str, number: int) -> bytes | None:
        """None if another process that shares the spool has sent it meanwhile."""
        with self._transaction() as database:
            query = "select body from chunks where source_id = ? and number = ?"
            return next((body for (body,) in database.execute(query, (source_id, number)).fetchall()), None)

    def checkpoints(self) -> list[Checkpoint]:
        with self._transaction() as database:
            rows = database.execute("select checkpoint from checkpoints").fetchall()
        return [msgspec.json.decode(row, type=Checkpoint) for (row,) in rows]

    def save(self, checkpoint: Checkpoint) -> None:
        with self._transaction() as database:
            database.execute(
                "replace into checkpoints values (?, ?)", (checkpoint.header.source_id, msgspec.json.encode(checkpoint))
            )

    def forget(self, source_id: str) -> None:
        with self._transaction() as database:
            database.execute("delete from checkpoints where source_id = ?", (source_id,))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._named_cause(), self._database:
            yield self._database

    @contextmanager
    def _named_cause(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TflogsError(f"{self.path}: {error}") from None
