"""The worker's side of the channel: what each watched process has told so far, and how much memory it takes."""

import os
import resource
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.run.channel import Note, NoteReceiver
from tflogs.agent.run.log_drop import LogDrop, LogFile
from tflogs.agent.run.memory import MemoryMeter, ProcessTree

_POLL_SECONDS = 0.1
_MAX_OPEN_FILES = 1 << 16


class OpenedLog(NamedTuple):
    """A file of the log drop, and what is known of the process that opened it."""

    file: LogFile
    opener: Note | None = None
    memory: MemoryMeter | None = None


class Recording:
    """One watched process."""

    def __init__(self, connection: socket.socket) -> None:
        self._receiver = NoteReceiver(connection)
        self.start: Note = {}
        self.end: Note | None = None
        self.stderr: int | None = None
        self.memory: MemoryMeter | None = None
        self.opened: deque[OpenedLog] = deque()  # the worker takes them from here
        self._meters: dict[int, MemoryMeter] = {}  # by pid
        self._files_taken = 0
        self._drop: LogDrop | None = None

    @property
    def is_abandoned(self) -> bool:
        """Whether the process that watched it was killed."""
        return self._receiver.is_closed and not self.end

    def is_running(self) -> bool:
        return bool(self.start) and not self.end and _is_alive(self.start["pid"])

    def poll(self) -> None:
        for note, file in self._receiver.notes():
            if note["kind"] == "start":
                self.memory = None if note["is_script"] else self._measure(note["pid"])
                self.stderr, self.start = file, note
            elif note["kind"] == "log" and file is not None:
                memory = self._measure(note["opener"]["pid"]) if note["opener"] else None
                self._add(OpenedLog(LogFile(note["number"], file, note["overlaps"]), note["opener"], memory))
            else:
                self._count_kills()
                self.end = note
        if self.is_abandoned and self.start.get("drop"):
            with suppress(OSError):
                self._drop = self._drop or LogDrop.take_over(Path(self.start["drop"]))
                if (file := self._drop.take()) is not None:
                    self._add(OpenedLog(LogFile(self._files_taken, file, overlaps=True)))

    def sample(self, tree: ProcessTree) -> None:
        self._count_kills()
        self._meters = {pid: meter for pid, meter in self._meters.items() if _is_alive(pid)}
        for meter in self._meters.values():
            meter.sample(tree)

    def close(self) -> None:
        self._receiver.close()
        if self._drop:
            self._drop.close()

    def _add(self, opened: OpenedLog) -> None:
        self._files_taken = max(self._files_taken, opened.file.number + 1)
        self.opened.append(opened)

    def _measure(self, pid: int) -> MemoryMeter:
        return self._meters.setdefault(pid, MemoryMeter(pid))

    def _count_kills(self) -> None:
        for meter in self._meters.values():
            meter.count_kills()


class Recorder:
    """Listens in a thread of its own, so that no watched process waits while the worker is busy."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._lock, self._tree = listener, threading.Lock(), ProcessTree()
        self._recordings: list[Recording] = []
        self._is_closed = False
        # Each call of Terraform that is not yet shipped holds three descriptors.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))
        threading.Thread(target=self._listen, daemon=True).start()

    def recordings(self) -> list[Recording]:
        """Lists those that have started and are not forgotten, with all that they have told up to now."""
        with self._lock:
            self._poll()
            return [recording for recording in self._recordings if recording.start]

    def forget(self, recording: Recording) -> None:
        with self._lock:
            self._recordings.remove(recording)
            recording.close()

    def close(self) -> None:
        """Lets the watched processes know that nothing reads their files."""
        with self._lock:
            self._is_closed = True
            self._listener.close()
            for recording in self._recordings:
                recording.close()

    def _listen(self) -> None:
        while True:
            with self._lock:
                if self._is_closed:
                    return
                self._poll()
                self._tree.refresh()
                for recording in self._recordings:
                    recording.sample(self._tree)
            time.sleep(_POLL_SECONDS)

    def _poll(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._recordings.append(Recording(self._listener.accept()[0]))
        for recording in self._recordings:
            recording.poll()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    with suppress(OSError):  # where nothing reaps orphans, as in many containers, the dead linger
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    return True
