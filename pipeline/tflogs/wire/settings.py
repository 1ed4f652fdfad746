"""Checks the settings with which a runner reaches a server, alike for the collectors and the doctor."""

import ssl
from pathlib import Path

import urllib3

from tflogs.errors import UsageError


def server_address(url: str) -> urllib3.util.Url:
    """Returns the address to which a route's path can be added. The error quotes nothing, as it may hold a password."""
    try:
        address = urllib3.util.parse_url(url.strip().rstrip("/"))
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host or set(url) & set("@?#"):
        raise UsageError("--server or TFLOGS_SERVER takes http(s)://HOST[:PORT][/PATH], without a user or a query")
    return address


def ca_file_fault(ca_file: Path | None) -> str | None:
    """Returns why a file of certificates cannot be used, if so."""
    try:
        if ca_file:
            ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        return f"{ca_file} cannot be read as certificates: {error.strerror}"
    return None
