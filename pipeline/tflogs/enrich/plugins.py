"""The plugin processes of one run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflogs.enrich.addresses import Provider, binary_of, could_own, provider_of
from tflogs.parse.record import Record, binary_in_logger
from tflogs.tables import Row

STATUS_OF_A_GO_CRASH = "exit status 2"
# How a plugin ends when Terraform kills it, on Unix and on Windows.
_ENDS_OF_A_KILL = ("signal: killed", "exit status 1")
# A provider with a thousand aliases starts some 5,000 processes in an apply.
MOST_PROCESSES, MOST_BINARIES = 20_000, 500


@dataclass
class Process:
    path: str
    phase: str | None = None
    pid: int | None = None
    start: Record | None = None
    exit: Record | None = None
    exit_phase: str | None = None
    exit_error: str | None = None
    status_known: bool = False  # 0.11 logs an exit without its status
    killed_by_terraform: bool = False

    @property
    def binary(self) -> str:
        return binary_of(self.path)

    @property
    def provider(self) -> Provider | None:
        return provider_of(self.path)


class Speaker(NamedTuple):
    """The tags for the lines of one binary."""

    provider: Provider | None
    pid: int | None


class Plugins:
    def __init__(self) -> None:
        self.processes: list[Process] = []
        # Replaced, never changed, so that an earlier value still describes an earlier line.
        self.speakers: dict[str, Speaker] = {}
        self.launches = 0  # at INFO, a launch shows without its path
        self.unheard = False  # one was launched at a level that shows not even that
        self.shows_exits = False
        self.strangers: set[int] = set()  # pids that exit here and did not start here
        self._live: defaultdict[str, list[Process]] = defaultdict(list)
        self._by_pid: dict[int, Process] = {}
        self._kills_announced = 0
        self.over_limit = False  # from then on, nothing more is taken in

    def _has_room(self) -> bool:
        self.over_limit = len(self.processes) > MOST_PROCESSES or len(self.speakers) > MOST_BINARIES
        return not self.over_limit

    def mention(self, binary: str) -> None:
        if binary not in self.speakers and self._has_room():
            self.speakers = {**self.speakers, binary: Speaker(provider_of(binary), None)}

    def start(self, record: Record, path: str, pid: int | None, phase: str | None) -> None:
        """`starting plugin` names the path, and from 0.12 on `plugin started` follows with the pid."""
        if not self._has_room():
            return
        live = self._live[binary_of(path)]
        process = next((one for one in live if one.pid is None and one.path == path), None) if pid else None
        if process is None:
            process = Process(path, phase, start=record)
            self.processes.append(process)
            live.append(process)
        if pid:
            process.pid = pid
            self._by_pid[pid] = process
        self._announce(record, process, pid if len(live) == 1 else None)

    def announce_kill(self) -> None:
        self._kills_announced += 1

    def exit(self, record: Record, path: str, pid: int | None, error: str | None, phase: str | None) -> None:
        if not self._has_room() or (record.unterminated and self._is_cut_short(path, pid)):
            return
        live = self._live[binary_of(path)]
        process = self._by_pid.get(pid) if pid else None
        process = process or next((one for one in live if one.pid is None), None)
        if process is None and pid is None:
            process = next((one for one in self.processes if one.path == path), None)
        if process is None:
            process = Process(path, pid=pid)
            self.processes.append(process)
            self.strangers.update([pid] if pid else [])
        if process.exit is None:  # a 0.x console repeats the end of the log
            self._live[process.binary] = live = [one for one in live if one is not process]
            self._end(process, record, pid, error, phase)
        # The last lines of a process that died can follow its exit line.
        sole = process if not live else live[0] if len(live) == 1 and not error else None
        self._announce(record, process, sole.pid if sole else None)

    def _end(self, process: Process, record: Record, pid: int | None, error: str | None, phase: str | None) -> None:
        process.exit, process.exit_error, process.exit_phase = record, error, phase
        process.status_known = bool(error or (pid and not record.unterminated))
        if pid:
            process.pid = pid
            self._by_pid[pid] = process
        if self._kills_announced and error in _ENDS_OF_A_KILL:
            self._kills_announced -= 1
            process.killed_by_terraform = True

    def _is_cut_short(self, path: str, pid: int | None) -> bool:
        return any(
            (one.path != path and (one.path.startswith(path) or path.startswith(f"{one.path} ")))
            or (one.path == path and one.pid != pid and str(one.pid).startswith(str(pid)))
            for one in self.processes
        )

    def _announce(self, record: Record, process: Process, pid: int | None) -> None:
        record.binary, record.pid = process.binary, process.pid
        self.speakers = {**self.speakers, process.binary: Speaker(provider_of(process.path), pid)}

    @property
    def live(self) -> list[Process]:
        return [process for processes in self._live.values() for process in processes]

    @property
    def all_exited(self) -> bool:
        return not self.live and self.launches <= len(self.processes)

    def provider(self, binary: str | None) -> Provider | None:
        return self.speakers[binary].provider if binary in self.speakers else None

    def providers(self) -> list[Provider]:
        """Each provider once. Two can share a binary's name, if their namespaces or folders differ."""
        of_processes = [provider_of(process.path) for process in self.processes]
        return list(dict.fromkeys(filter(None, [*of_processes, *(one.provider for one in self.speakers.values())])))

    def with_source(self, source: str) -> Provider:
        """Returns the provider of a source address, with its version if the run shows just one that can be meant."""
        name = source.rpartition("/")[2]
        named = [one for one in self.providers() if one.source == source or (not one.source and one.name == name)]
        return named[0] if len(named) == 1 else Provider(name, None, source)

    def owner(self, resource_type: str | None) -> Provider | None:
        """The provider of a resource type, if only one of those in the run can be."""
        owners = [
            provider
            for provider, _pid in self.speakers.values()
            if provider and resource_type and could_own(provider.name, resource_type)
        ]
        return owners[0] if len(owners) == 1 else None

    def rows(self, peak_memory: Mapping[int, int]) -> list[Row]:
        return [
            {
                "pid": process.pid,
                **provider_columns(provider_of(process.path)),
                "binary": process.binary,
                "phase": process.phase,
                "started_at": process.start and process.start.time,
                "ended_at": process.exit and process.exit.time,
                "exit_error": process.exit_error,
                "peak_memory_bytes": peak_memory.get(process.pid or 0),
                "seen_at": first.seen_at,
            }
            for process in self.processes
            if (first := process.start or process.exit)
        ]


def provider_columns(provider: Provider | None) -> Row:
    if provider is None:
        return {}
    return {"provider": provider.name, "provider_version": provider.version, "provider_source": provider.source}


def provider_at(speakers: dict[str, Speaker], address: str) -> Speaker | None:
    """The speaker that a `tf_provider_addr` means. JSON records have that field in place of the binary's name."""
    name = address.rpartition("/")[2]
    named = [speaker for speaker in speakers.values() if speaker.provider and speaker.provider.name == name]
    if not speakers and address.count("/") == 2:
        return Speaker(Provider(name), None)
    return named[0] if len(named) == 1 else None


def find_speaker(speakers: dict[str, Speaker], name: str) -> Speaker | None:
    """`name` is a binary, a logger or a provider's address."""
    if "/" in name:
        return provider_at(speakers, name)
    return speakers.get(binary_in_logger(name) or name) or speakers.get(name)
