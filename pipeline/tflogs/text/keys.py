"""The namespace in a key of a mute or a ticket: `v1:bpg/proxmox:…`, `bpg/proxmox@1.0.0`."""

import re

_KEY = re.compile(r"(?P<scheme>v\d+:)?(?:(?P<namespace>[^\s/:@]+)/)?(?P<rest>.*)", re.DOTALL)
_V_OF_A_TAG = re.compile(r"(?<=@)v(?=\d)")  # as in `aws@v5.1.0`


def with_namespace_in(key: str, namespace: str | None) -> str:
    """The key with the namespace before its provider's name. Registries ignore the case of a namespace."""
    scheme, _, rest = _parts(key)
    return f"{scheme}{namespace.lower()}/{rest}" if namespace else key


def split_namespace(key: str) -> tuple[str, str | None]:
    """The key without a namespace, and the namespace that it had."""
    scheme, namespace, rest = _parts(key)
    return scheme + rest, namespace and namespace.lower()


def is_signature(key: str) -> bool:
    return bool(_parts(key)[0])


def culprit_of(signature: str) -> str:
    """The provider whose process dies in a crash, or else `core`."""
    return _parts(signature)[2].partition(":")[0]


def _parts(key: str) -> tuple[str, str | None, str]:
    parts = _KEY.fullmatch(key)
    assert parts
    rest = parts["rest"] if parts["scheme"] else _V_OF_A_TAG.sub("", parts["rest"])
    return parts["scheme"] or "", parts["namespace"], rest
