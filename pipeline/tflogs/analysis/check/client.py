"""Asks a tflogs server for its advisories."""

import re

import msgspec
import urllib3

from tflogs.analysis.advisories.public import Advisory
from tflogs.errors import TflogsError, UsageError
from tflogs.wire.proxy import pool_for

ADVISORIES_PATH = "/v1/advisories"
_HINTS = {
    **dict.fromkeys((401, 403), "; set TFLOGS_CHECK_TOKEN to the same token here and on the server"),
    404: "; check the URL, and upgrade the server if it is older than this command",
}


def fetch_advisories(server: str, token: str | None, ca_file: str | None) -> list[Advisory]:
    """Raises an error if the server cannot answer, since silence must not pass for an all-clear."""
    if not re.match(r"https?://[^@/]+(/|$)", server):
        raise UsageError("--server must be an http:// or https:// URL without a password")
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("the token holds a space or a character that no token has")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    retries = urllib3.Retry(2, backoff_factor=0.5, status_forcelist=(502, 503, 504), respect_retry_after_header=False)
    try:
        with pool_for(server, ca_certs=ca_file, timeout=urllib3.Timeout(connect=5, read=60)) as pool:
            url = server.rstrip("/") + ADVISORIES_PATH
            reply = pool.request("GET", url, headers=headers, retries=retries, redirect=False)
        if reply.status != 200:
            raise TflogsError(f"{server}: the server answered {reply.status}{_HINTS.get(reply.status, '')}")
        return msgspec.json.decode(reply.data, type=list[Advisory])
    except urllib3.exceptions.HTTPError as error:
        raise TflogsError(f"{server}: {getattr(error, 'reason', error)}") from None
    except msgspec.DecodeError as error:
        raise TflogsError(f"{server}: not the answer of a tflogs server: {error}") from None
