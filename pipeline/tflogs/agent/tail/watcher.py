"""Decides which files to tail, and which earlier source each of them continues.

A file is known by its content. Names and inodes only say where to look first, since rotation changes the one and
deletion reuses the other.
"""

import os
import time
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import msgspec

from tflogs.agent.reader import RewrittenError, signature_of
from tflogs.agent.spool import Checkpoint, FileSignature
from tflogs.agent.tail.files import FileFinder, Inode
from tflogs.agent.tail.successors import Successors
from tflogs.agent.tail.tailed_file import TailedFile, TailSettings, finish_without_file
from tflogs.parse.step_logs import repeated_steps

_FINISH_SECONDS = 600
# A file that was renamed out of the patterns or deleted is finished soon, and kept open in case its writer goes on.
_FINISH_GONE_SECONDS, _KEEP_RENAMED_SECONDS, _KEEP_DELETED_SECONDS = 5, 3600, 300
_MAX_OPEN_FILES = 200
_GIVE_WAY_SECONDS = 1
_READS_PER_POLL = 8
_COMPARED_BYTES = 4096
# A server that keeps losing chunks must not make a collector send one file over and over.
_SECONDS_BETWEEN_RESENDS = 600


class FileWatcher:
    """Tails the files that match some glob patterns. A file that is quiet is closed, and kept as its checkpoint."""

    def __init__(self, patterns: Sequence[str], settings: TailSettings, warn: Callable[[str], None]) -> None:
        self._patterns, self._settings, self._warn = patterns, settings, warn
        self.problems: dict[str, str] = {}  # by path
        self._finder = FileFinder(settings.own_paths, self._report)
        self._tails: dict[Inode, TailedFile] = {}
        self._closed = {checkpoint.header.source_id: checkpoint for checkpoint in settings.spool.checkpoints()}
        if patterns:
            settings.spool.keep_start_states(self._matching())
        self._ignored: set[FileSignature] = set()
        # What each truncated file held before: its copy, or failing that as much as was read of it.
        self._truncated: dict[Inode, TailedFile] = {}
        self._sent_again_at: dict[bytes, float] = {}  # by path
        self.was_held_back = False  # the latest poll found the spool full, so it may have left text unread

    def poll(self, held_back: Container[str | None] = (), *, finish: bool = False) -> bool:
        """Reads what is new in each file, and returns whether there may be more.

        The logs that are `held_back` are not read. `finish` ends each of the others.
        """
        if not self._patterns:  # the checkpoints are another collector's, whose redaction rules are not known here
            return False
        files, self.was_held_back = self._matching(), False
        self._truncated = {inode: tail for inode, tail in self._truncated.items() if inode in files}
        giving_way = self._quietest(self._open_new(files), held_back)
        busy = self._has_room() and any(map(self._has_unread, self._truncated.values()))
        for inode, tail in list(self._tails.items()):
            try:
                if not tail.reader.is_intact():  # also while it is not read, so that its copy is opened in time
                    raise RewrittenError
                if tail.source_id in held_back:
                    self._truncated = {other: one for other, one in self._truncated.items() if one is not tail}
                    continue
                if all(self._has_room() and tail.read_more() for _read in range(_READS_PER_POLL)):
                    busy = True
                elif self._has_room():
                    is_done = finish or (inode in giving_way and time.monotonic() - tail.grew_at > _GIVE_WAY_SECONDS)
                    busy |= self._close_if_quiet(inode, tail, is_matched=inode in files, finish=is_done)
            except RewrittenError:
                self._truncated[inode] = tail
                self._close(inode)
                busy = True
            except BaseException:
                self._close(inode)  # it has read more than was spooled, and starts again from its checkpoint
                raise
        for inode, earlier in self._truncated.items():
            self._save_start_state(inode, earlier)
        return busy

    def send_again(self, source_id: str, *, discard_waiting: bool) -> bool:
        """Arranges for a log's file to be sent from its start, as a new log. Returns False if that cannot be done."""
        tail = next((tail for tail in self._tails.values() if tail.source_id == source_id), None)
        checkpoint = tail.checkpoint if tail else self._closed.get(source_id)
        if not checkpoint or not (tail.reader.is_intact() if tail else _is_in_place(checkpoint)):
            return False
        now = time.monotonic()
        self._sent_again_at = {
            path: at for path, at in self._sent_again_at.items() if now - at < _SECONDS_BETWEEN_RESENDS
        }
        if checkpoint.path in self._sent_again_at:
            return False
        self._sent_again_at[checkpoint.path] = now
        self._settings.spool.forget(source_id, with_chunks=discard_waiting)
        if tail:
            tail.start_again()
        else:
            del self._closed[source_id]  # so the next poll takes the file for a new one
        path, cause = os.fsdecode(checkpoint.path), "the server's copy is incomplete or differs"
        if self._patterns:
            self._warn(f"{path}: {cause}, so it is sent again")
        else:
            self._report(path, f"{cause}; give `collect` this file, so that it is sent again")
        return True

    def close(self) -> None:
        for inode in list(self._tails):
            self._close(inode)

    def _has_room(self) -> bool:
        is_full = self._settings.spool.is_full()
        self.was_held_back |= is_full
        return not is_full

    def _quietest(self, count: int, held_back: Container[str | None]) -> set[Inode]:
        """Returns so many of the open files that may be closed, those first that have been quiet the longest."""
        closable = [inode for inode, tail in self._tails.items() if tail.source_id not in held_back]
        return set(sorted(closable, key=lambda inode: self._tails[inode].grew_at)[:count])

    def _close_if_quiet(self, inode: Inode, tail: TailedFile, *, is_matched: bool, finish: bool) -> bool:
        """Finishes, and later closes, a file that has nothing new. Returns whether it was closed."""
        status = os.fstat(tail.reader.descriptor)
        quiet = time.monotonic() - tail.grew_at
        if is_matched:
            finish_after = keep = _FINISH_SECONDS
        else:
            finish_after, keep = (
                _FINISH_GONE_SECONDS,
                _KEEP_RENAMED_SECONDS if status.st_nlink else _KEEP_DELETED_SECONDS,
            )
        if finish or quiet > finish_after:
            tail.finish()
        if not finish and quiet <= keep:
            return False
        if not tail.checkpoint:
            self._ignored.add(signature_of(status))
            if not tail.recogniser.is_empty:
                self._report(tail.path, str(tail.recogniser.refusal()))
        elif status.st_size == tail.reader.offset:
            updated = msgspec.structs.replace(
                tail.checkpoint, path=os.fsencode(tail.path), signature=signature_of(status)
            )
            if updated != tail.checkpoint:
                self._settings.spool.save(updated)
                tail.checkpoint = updated
        self._close(inode)
        return True

    def _close(self, inode: Inode) -> None:
        """Closes a file, and keeps its checkpoint."""
        tail = self._tails.pop(inode)
        os.close(tail.reader.descriptor)
        if tail.checkpoint:
            self._closed[tail.checkpoint.header.source_id] = tail.checkpoint

    def _open_new(self, files: dict[Inode, tuple[str, FileSignature]]) -> int:
        """Opens the files that are new or have changed, each as the continuation of an earlier log if it is one.

        Returns about how many must wait, because too many are open.
        """
        present = {signature for _path, signature in files.values()}
        self._ignored &= present
        unchanged = {one.signature for one in self._closed.values() if _is_whole(one)}
        moved = [
            one
            for one in self._closed.values()
            if not (_is_whole(one) and (one.signature in present or _is_in_place(one)))
        ]
        new = {
            inode: path
            for inode, (path, signature) in files.items()
            if inode not in self._tails
            and signature not in unchanged
            and signature not in self._ignored
            and signature[2]
        }
        successors = Successors(new)
        for checkpoint in sorted(moved, key=lambda one: -one.header.size):
            if len(self._tails) >= _MAX_OPEN_FILES:
                return max(len(new.keys() - self._tails.keys()), 1)
            self._find_moved(checkpoint, successors, unchanged)
        for inode, path in new.items():
            if inode not in self._tails and len(self._tails) < _MAX_OPEN_FILES:
                self._start(inode, path, files[inode][1])
        return len(new.keys() - self._tails.keys()) if len(self._tails) >= _MAX_OPEN_FILES else 0

    def _find_moved(self, checkpoint: Checkpoint, successors: Successors, claimed: set[FileSignature]) -> None:
        """Finds the file that continues a checkpoint, or else ends that log.

        It looks among the new files, and beside the old path: a rotated file's name need not match the patterns.
        """
        beside = self._regular_files(successors.beside(checkpoint))
        places = {inode: name for inode, (name, signature) in beside.items() if signature not in claimed}
        places |= successors.starting_like(checkpoint)
        for inode in sorted(places.keys() - self._tails.keys(), key=lambda inode: inode != checkpoint.signature[:2]):
            if (descriptor := self._open(places[inode], inode)) is not None:
                if tail := TailedFile.resume(places[inode], descriptor, checkpoint, self._settings):
                    self._tails[inode] = tail
                    if inode != checkpoint.signature[:2]:
                        self._truncated[checkpoint.signature[:2]] = tail
                    break
                os.close(descriptor)
        else:
            if checkpoint.signature[:2] in beside:  # truncated, with no copy
                self._settings.spool.set_start_state(checkpoint.signature[:2], checkpoint.redactor_state)
            finish_without_file(checkpoint, self._settings.spool)
        del self._closed[checkpoint.header.source_id]

    def _start(self, inode: Inode, path: str, signature: FileSignature) -> None:
        """Starts to tail a file as a new log, unless it is a copy of a tailed one."""
        # A truncation may come inside a key or a body, and only the end of the copy shows that.
        earlier = self._truncated.get(inode)
        if (earlier and self._has_unread(earlier)) or (descriptor := self._open(path, inode)) is None:
            return
        if any(_is_copy(descriptor, signature[2], tail) for tail in self._tails.values()):
            os.close(descriptor)
            return
        if earlier:
            self._save_start_state(inode, self._truncated.pop(inode))
        self._tails[inode] = TailedFile(path, descriptor, self._settings, self._settings.spool.start_state(inode))

    def _save_start_state(self, inode: Inode, earlier: TailedFile) -> None:
        """Saves the redactor's state at a truncation, so that the file goes on from it after a kill too."""
        if (state := earlier.reader.state_after_truncation()) != self._settings.spool.start_state(inode):
            self._settings.spool.set_start_state(inode, state)

    def _has_unread(self, tail: TailedFile) -> bool:
        return tail in self._tails.values() and tail.reader.offset < os.fstat(tail.reader.descriptor).st_size

    def _open(self, path: str, inode: Inode) -> int | None:
        """Opens the path if it still leads to that inode."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._report(path, str(error.strerror))
            return None
        if signature_of(os.fstat(descriptor))[:2] == inode:
            return descriptor
        os.close(descriptor)
        return None

    def _report(self, path: str, cause: str) -> None:
        """Warns once of each cause."""
        if self.problems.get(path) != cause:
            self.problems[path] = cause
            self._warn(f"{path}: {cause}")

    def _matching(self) -> dict[Inode, tuple[str, FileSignature]]:
        files = self._regular_files(path for one in self._patterns for path in sorted(self._finder.matching(one)))
        steps = repeated_steps(path for path, signature in files.values() if signature[2])
        return {inode: file for inode, file in files.items() if file[0] not in steps}

    def _regular_files(self, paths: Iterable[str]) -> dict[Inode, tuple[str, FileSignature]]:
        """Returns the path and the signature of each that is a regular file."""
        return {
            (status.st_dev, status.st_ino): (path, signature_of(status)) for path, status in self._finder.regular(paths)
        }


def _is_whole(checkpoint: Checkpoint) -> bool:
    """Whether the log was finished at the end of its file."""
    return checkpoint.header.last and checkpoint.header.size == checkpoint.signature[2]


def _is_in_place(checkpoint: Checkpoint) -> bool:
    """Whether the file is still at its path, unchanged."""
    try:
        return signature_of(Path(os.fsdecode(checkpoint.path)).stat()) == checkpoint.signature
    except OSError:
        return False


def _is_copy(descriptor: int, size: int, tail: TailedFile) -> bool:
    """Whether a file is, so far, only the beginning of a tailed one. Copy-truncate rotation begins so."""
    head = tail.reader.head
    if not head or os.pread(descriptor, len(head), 0) != head[:size]:
        return False
    if os.pread(tail.reader.descriptor, len(head), 0) != head:
        return True  # it has just been truncated, and the next poll will find that this file continues it
    start = max(size - _COMPARED_BYTES, 0)
    return os.pread(descriptor, size - start, start) == os.pread(tail.reader.descriptor, size - start, start)
