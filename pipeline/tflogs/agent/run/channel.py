"""How a watched process reaches the worker: notes over a Unix socket, each with at most one open file.

Nothing that is sent has a name on disk, so no kill can leave a log, a stderr or a secret variable behind.
"""

import json
import os
import select
import socket
import tempfile
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# A worker that hangs must not hold the job up. One that is reading megabytes of variable files needs longer.
_SECONDS_FOR_A_NOTE, _SECONDS_PER_MEGABYTE, _MAX_SECONDS_FOR_A_NOTE = 2, 1, 20
_SECONDS_FOR_THE_NEXT_PART = 0.1
_READ_BYTES = 1 << 20
_MAX_SOCKET_PATH = 100
_FOLDER_PREFIX = ".tflogs-"  # hidden, so that it outlasts a script's `rm -rf /tmp/*`

Note = dict[str, Any]


def make_job_folder() -> Path:
    """Makes a job's temporary folder.

    Other users can pass through it to a log drop, but cannot list it or enter `private_folder`.
    """
    candidates = [Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve()]
    parent = next(filter(_is_open_to_all, candidates), candidates[0])
    job = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent))
    private_folder(job).mkdir(mode=0o700)
    job.chmod(0o711)
    return job


def is_inside_a_job(environment: Mapping[str, str]) -> bool:
    """Whether another `tflogs run` watches this process already: its log drop or its shims are in the environment."""
    paths = [environment.get("TF_LOG_PATH", ""), *os.get_exec_path(environment)]
    jobs = {Path(path).parent.parent for path in paths}
    return any(job.name.startswith(_FOLDER_PREFIX) and os.access(socket_of(job), os.F_OK) for job in jobs)


def socket_of(job: Path) -> Path:
    return private_folder(job) / "worker"


def _is_open_to_all(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and all(one.stat().st_mode & 0o001 for one in (folder, *folder.parents))


def private_folder(job: Path) -> Path:
    """Returns the part of a job's folder that only its own user can enter."""
    return job / "private"


@contextmanager
def _address(job: Path) -> Iterator[str]:
    """Yields the socket's path, by way of /proc if it is too long for a socket address."""
    path = socket_of(job)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield str(path) if len(bytes(path)) <= _MAX_SOCKET_PATH else f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def listen(job: Path) -> socket.socket:
    """Opens the worker's socket."""
    listener = socket.socket(socket.AF_UNIX)
    with _address(job) as address:
        listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


class NoteSender:
    """Sends notes to the worker. The constructor raises OSError if there is none; if it dies, notes are dropped."""

    def __init__(self, job: Path) -> None:
        self._socket, self._lock = socket.socket(socket.AF_UNIX), threading.Lock()
        self._socket.settimeout(_SECONDS_FOR_A_NOTE)
        with _address(job) as address:
            self._socket.connect(address)

    def send(self, kind: str, note: Note, file: int | None = None) -> None:
        line = json.dumps({"kind": kind, "has_file": file is not None, **note}).encode() + b"\n"
        seconds = min(_SECONDS_FOR_A_NOTE + len(line) / 1e6 * _SECONDS_PER_MEGABYTE, _MAX_SECONDS_FOR_A_NOTE)
        with self._lock:
            try:
                self._socket.settimeout(seconds)
                sent = 0 if file is None else socket.send_fds(self._socket, [line], [file])
                self._socket.sendall(line[sent:])
            except OSError:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def is_connected(self) -> bool:
        """Whether the worker is still there. It sends nothing, so a socket that can be read is closed."""
        return not _becomes_readable(self._socket, 0)


class NoteReceiver:
    """Reads the notes of one watched process."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket, self._text = connection, bytearray()
        self._files: deque[int] = deque()
        self.is_closed = False

    def notes(self) -> Iterator[tuple[Note, int | None]]:
        """Yields the notes that have come, each with its file. It waits only for the rest of a long note."""
        while not self.is_closed:
            try:
                data, files, _flags, _address = socket.recv_fds(self._socket, _READ_BYTES, 4)
            except BlockingIOError:
                if self._text and _becomes_readable(self._socket, _SECONDS_FOR_THE_NEXT_PART):
                    continue
                return
            if not data:
                self.close()
            self._files += files
            self._text += data
            if b"\n" not in data:
                continue
            *lines, self._text = self._text.split(b"\n")
            for note in map(json.loads, lines):
                yield note, self._files.popleft() if note["has_file"] else None

    def close(self) -> None:
        self.is_closed = True
        self._socket.close()


def _becomes_readable(connection: socket.socket, seconds: float) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(seconds * 1000))
