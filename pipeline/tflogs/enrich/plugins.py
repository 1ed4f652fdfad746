"""The plugin processes of one run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflogs.enrich.addresses import Provider, binary_of, could_own, provider_of
from tflogs.parse.record import Record, binary_in_logger
from tflogs.tables import Row

STATUS_OF_A_GO_CRASH = "exit status 2"
LOCAL_BUILD = "dev"  # in place of a version
# A provider with a thousand aliases starts some 5,000 processes in an apply.
MAX_PROCESSES, MAX_BINARIES = 20_000, 500


@dataclass
class PluginProcess:
    """One process of a plugin, from the record of its start to that of its exit. Either may be missing."""

    path: str
    provider: Provider | None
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
    def end_of_a_kill(self) -> str:
        """The error with which it exits if Terraform kills it."""
        is_on_windows = self.path.lower().endswith(".exe") or "\\" in self.path or "/windows_" in self.path
        return "exit status 1" if is_on_windows else "signal: killed"


class Origin(NamedTuple):
    """The provider and the process that the lines of one binary come from, as far as that is known."""

    provider: Provider | None
    pid: int | None


class Plugins:
    """Follows the plugin processes of one run, and knows at each record where a binary's lines come from."""

    def __init__(self) -> None:
        self.processes: list[PluginProcess] = []
        # Replaced, never changed, so that an earlier value still describes an earlier line.
        self.origins: dict[str, Origin] = {}
        self.launches = 0  # at INFO, a launch shows without its path
        self.has_silent_launch = False  # one was launched at a level that shows not even that
        self.shows_exits = False  # this version logs every exit, even at INFO
        self.unmatched_pids: set[int] = set()  # pids that exit here and did not start here
        self._live: defaultdict[str, list[PluginProcess]] = defaultdict(list)
        self._by_pid: dict[int, PluginProcess] = {}
        self._of_processes: dict[Provider | None, None] = {}  # each provider once, since every error asks for them
        self._kills_announced = 0
        self._local_builds: dict[str, str] = {}  # their source addresses, by name
        self.over_limit = False  # from then on, nothing more is taken in

    def _has_room(self) -> bool:
        self.over_limit = len(self.processes) > MAX_PROCESSES or len(self.origins) > MAX_BINARIES
        return not self.over_limit

    def note_local_build(self, source: str) -> None:
        """Notes that a provider is loaded through `dev_overrides`."""
        if len(self._local_builds) < MAX_BINARIES:
            self._local_builds[source.rpartition("/")[2]] = source

    def _provider_of(self, path: str) -> Provider | None:
        """Returns the provider at a path. A local build is no release, whatever version its file's name has."""
        provider = provider_of(path)
        if provider and (overridden := self._local_builds.get(provider.name)) and provider.source in (None, overridden):
            return Provider(provider.name, LOCAL_BUILD, overridden)
        return provider

    def _add(self, process: PluginProcess) -> PluginProcess:
        self.processes.append(process)
        self._of_processes[process.provider] = None
        return process

    def mention(self, binary: str) -> None:
        """Notes a binary that is seen to run, though its start may not be."""
        if binary not in self.origins and self._has_room():
            self.origins = {**self.origins, binary: Origin(self._provider_of(binary), None)}

    def start(self, record: Record, path: str, pid: int | None, phase: str | None) -> None:
        """Notes a start. `starting plugin` names the path, and from 0.12 on `plugin started` follows with the pid."""
        if not self._has_room():
            return
        live = self._live[binary_of(path)]
        process = next((one for one in live if one.pid is None and one.path == path), None) if pid else None
        if process is None:
            process = self._add(PluginProcess(path, self._provider_of(path), phase, start=record))
            live.append(process)
        if pid:
            process.pid = pid
            self._by_pid[pid] = process
        self._tag_with(record, process, pid if len(live) == 1 else None)

    def announce_kill(self) -> None:
        """Notes that Terraform kills a plugin, so that the next such exit is no crash."""
        self._kills_announced += 1

    def exit(self, record: Record, path: str, pid: int | None, error: str | None, phase: str | None) -> None:
        """Notes an exit: of the process with that pid, else of one whose pid is unknown, else of one never seen."""
        if not self._has_room() or (record.unterminated and self._is_cut_short(path, pid)):
            return
        live = self._live[binary_of(path)]
        process = self._by_pid.get(pid) if pid else None
        process = process or next((one for one in live if one.pid is None), None)
        if process is None and pid is None:
            process = next((one for one in self.processes if one.path == path), None)
        if process is None:
            process = self._add(PluginProcess(path, self._provider_of(path), pid=pid))
            if pid:
                self.unmatched_pids.add(pid)
        if process.exit is None:  # a 0.x console repeats the end of the log
            self._live[process.binary] = live = [one for one in live if one is not process]
            self._end(process, record, pid, error, phase)
        # The last lines of a process that died can follow its exit line.
        later_pid = None
        if not live:
            later_pid = process.pid
        elif len(live) == 1 and not error:
            later_pid = live[0].pid
        self._tag_with(record, process, later_pid)

    def _end(
        self, process: PluginProcess, record: Record, pid: int | None, error: str | None, phase: str | None
    ) -> None:
        process.exit, process.exit_error, process.exit_phase = record, error, phase
        process.status_known = bool(error or (pid and not record.unterminated))
        if pid:
            process.pid = pid
            self._by_pid[pid] = process
        if self._kills_announced and error == process.end_of_a_kill:
            self._kills_announced -= 1
            process.killed_by_terraform = True

    def _is_cut_short(self, path: str, pid: int | None) -> bool:
        """Tells whether the path or the pid is only the beginning of a known one, as in a line that is cut."""
        return any(
            (one.path != path and (one.path.startswith(path) or path.startswith(f"{one.path} ")))
            or (one.path == path and one.pid != pid and str(one.pid).startswith(str(pid)))
            for one in self.processes
        )

    def _tag_with(self, record: Record, process: PluginProcess, pid: int | None) -> None:
        """Tags a record about a process, and sets the pid that its binary's later lines get."""
        record.binary, record.pid = process.binary, process.pid
        self.origins = {**self.origins, process.binary: Origin(process.provider, pid)}

    @property
    def live(self) -> list[PluginProcess]:
        return [process for processes in self._live.values() for process in processes]

    @property
    def all_exited(self) -> bool:
        return not self.live and self.launches <= len(self.processes)

    def provider(self, binary: str | None) -> Provider | None:
        return self.origins[binary].provider if binary in self.origins else None

    def binary_at(self, address: str) -> str | None:
        """Returns the binary that a `tf_provider_addr` means."""
        meant = provider_at(self.origins, address)
        return next((binary for binary, origin in self.origins.items() if origin is meant), None)

    def providers(self) -> list[Provider]:
        """Returns each provider once. Two can share a binary's name, if their namespaces or folders differ."""
        return list(
            dict.fromkeys(filter(None, [*self._of_processes, *(one.provider for one in self.origins.values())]))
        )

    def with_source(self, source: str) -> Provider:
        """Returns the provider of a source address, with its version if the run shows just one that can be meant."""
        name = source.rpartition("/")[2]
        named = [one for one in self.providers() if one.source == source or (not one.source and one.name == name)]
        return named[0] if len(named) == 1 else Provider(name, None, source)

    def owner(self, resource_type: str | None) -> Provider | None:
        """Returns the provider of a resource type, if only one of those in the run can be."""
        owners = [
            provider
            for provider, _pid in self.origins.values()
            if provider and resource_type and could_own(provider.name, resource_type)
        ]
        return owners[0] if len(owners) == 1 else None

    def rows(self, peak_memory: Mapping[int, int]) -> list[Row]:
        """Returns the rows of `plugins`, given the peak memory of each pid."""
        return [
            {
                "pid": process.pid,
                **provider_columns(process.provider),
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


def provider_at(origins: dict[str, Origin], address: str) -> Origin | None:
    """Returns the origin that a `tf_provider_addr` means. JSON records have that field in place of a binary's name."""
    name = address.rpartition("/")[2].removeprefix("terraform-provider-")  # some give their repository
    named = [origin for origin in origins.values() if origin.provider and origin.provider.name == name]
    if not origins and address.count("/") == 2:
        return Origin(Provider(name), None)
    return named[0] if len(named) == 1 else None


def find_origin(origins: dict[str, Origin], name: str) -> Origin | None:
    """Returns the origin of a binary, a logger or a provider's address."""
    if "/" in name:
        return provider_at(origins, name)
    return origins.get(binary_in_logger(name) or name) or origins.get(name)
