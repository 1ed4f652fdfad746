"""Names of things: resource addresses, and providers as their binaries show them."""

import re
from functools import lru_cache
from typing import NamedTuple

# These patterns are also given to RE2, so they use no look-around.
_KEY = r'(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?'
_MODULES = rf"(?:module\.[\w-]+{_KEY}\.)*"
ADDRESS = rf"{_MODULES}(?:data\.|ephemeral\.)?[A-Za-z][\w-]*\.[\w-]+(?:\.\d+)?{_KEY}"

_VERTEX = re.compile(rf"({_MODULES}(data\.|ephemeral\.)?([A-Za-z][\w-]*)\.[\w-]+(?:\.\d+)?{_KEY})(?: \((.*)\))?")
_NO_RESOURCE_TYPES = {"var", "local", "output", "module", "provider", "provisioner", "meta", "check", "root", "data"}
_BINARY = re.compile(r"terraform-provider-([\w-]+?)(?:_v?(\d+\.\d[\w.+-]*?))?(?:_x\d+)?(?:\.exe)?")
_FOLDERS = re.compile(
    r"(?:^|/)([\w.:-]+\.[\w:-]+|localhost|local)/([\w.-]+)/([\w-]+)/(\d+\.\d[\w.+-]*)/[a-z]+_\w+/[^/]+$"
)
_LONGEST_PATH, _LONGEST_FILE_NAME = 4096, 255


class Resource(NamedTuple):
    address: str
    type: str
    is_instance: bool  # else a node that stands for all instances, such as `(expand)`
    is_managed: bool = True  # else a data source or an ephemeral resource


class Provider(NamedTuple):
    name: str
    version: str | None = None
    source: str | None = None


@lru_cache(maxsize=4096)
def resource_of(vertex: str) -> Resource | None:
    """The resource that a graph node is about, if any."""
    match = _VERTEX.fullmatch(vertex)
    if not match or match[3] in _NO_RESOURCE_TYPES:
        return None
    address, mode, resource_type, role = match.groups()
    return Resource(address, resource_type, not role or role.startswith(("destroy", "orphan", "deposed")), not mode)


def binary_of(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


@lru_cache(maxsize=1024)
def provider_of(path: str) -> Provider | None:
    """The provider at a path or of a binary's name. None for a provisioner."""
    if len(path) > _LONGEST_PATH or len(binary_of(path)) > _LONGEST_FILE_NAME:
        return None
    binary = _BINARY.fullmatch(binary_of(path))
    folders = _FOLDERS.search(re.sub(r"[\\/]+", "/", path))
    if not binary:
        return None
    if not folders:
        return Provider(binary[1], binary[2])
    host, namespace, name, version = folders.groups()
    return Provider(name, version, None if namespace == "-" else f"{host}/{namespace}/{name}".lower())


def by_release(providers: list[Provider]) -> list[list[Provider]]:
    """Groups those that differ only in their registry, or in whether the log shows their address."""
    groups: dict[tuple[str, str | None, str | None], list[Provider]] = {}
    for one in sorted(dict.fromkeys(providers), key=lambda provider: not provider.source):
        key = (one.name, one.version, one.source and one.source.split("/")[1])
        addressed = [] if one.source else [other for other in groups if other[:2] == key[:2]]
        groups.setdefault(addressed[0] if len(addressed) == 1 else key, []).append(one)
    return list(groups.values())


@lru_cache(maxsize=4096)
def could_own(provider: str, resource_type: str) -> bool:
    """A type starts with its provider's name, or with the first word of it: `google-beta` has `google_…`."""
    return resource_type.partition("_")[0] in (provider, provider.partition("-")[0])
