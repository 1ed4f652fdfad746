"""The collector's side of the protocol."""

import ssl
from pathlib import Path

import msgspec
import urllib3

from tflogs.errors import TflogsError, UsageError
from tflogs.wire import protocol
from tflogs.wire.proxy import pool_for

# These are about the chunk. Any other refusal, of the token or the address say, holds for all chunks.
_FAULTS_OF_THE_CHUNK = (400, 413, 415, 422)
# A server that restarts or is busy, or a proxy in front of one.
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_LONGEST_ANSWER = 64 << 10
_LONGEST_ADVISORIES = 4 << 20
_TIMEOUT = urllib3.Timeout(connect=5, read=60)
# A job waits for this one.
_TIMEOUT_FOR_A_CAUSE = urllib3.Timeout(total=2)


class RefusedError(TflogsError):
    """This chunk will never be taken."""


class UnavailableError(TflogsError):
    """No chunk is taken at present. `may_pass` if that can change within seconds, as when the server restarts."""

    def __init__(self, message: str, retry_after: float = 0, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.retry_after, self.may_pass = retry_after, may_pass


class BriefAdvisory(msgspec.Struct, frozen=True):
    """An advisory as the write token may read it: without any repository's name."""

    component: str
    provider: str
    provider_version: str
    summary: str
    provider_namespace: str | None = None


class _Answer(msgspec.Struct):
    error: str = ""
    sentences: list[str] = []


class Server:
    def __init__(self, url: str, token: str | None, ca_file: Path | None) -> None:
        if not url.startswith(("http://", "https://")) or "@" in url:
            raise UsageError("--server takes an http:// or https:// URL, with no user or password in it")
        self._url = url.rstrip("/")
        headers = {"Content-Type": protocol.MEDIA_TYPE} | (
            {"Authorization": f"Bearer {token.strip()}"} if token else {}
        )
        # One more try at once, for a kept connection that the server has closed. The shipper does the backing off.
        retries = urllib3.Retry(1, connect=0, redirect=0, allowed_methods=None, respect_retry_after_header=False)
        self._pool = pool_for(url, headers=headers, retries=retries, ca_certs=ca_file and str(ca_file))

    def send(self, body: bytes) -> None:
        self._post(protocol.CHUNKS_PATH, body, _TIMEOUT, expected=204)

    def cause(self, chunk: protocol.Chunk) -> list[str]:
        return self._post(protocol.CAUSE_PATH, protocol.pack(chunk), _TIMEOUT_FOR_A_CAUSE, expected=200).sentences

    def advisories(self) -> list[BriefAdvisory]:
        """There are none if the server cannot be asked, or is too old to have them."""
        try:
            with self._pool.request(
                "GET",
                self._url + protocol.BRIEF_ADVISORIES_PATH,
                timeout=_TIMEOUT,
                redirect=False,
                preload_content=False,
            ) as response:
                return msgspec.json.decode(response.read(_LONGEST_ADVISORIES), type=list[BriefAdvisory])
        except (urllib3.exceptions.HTTPError, ValueError, msgspec.DecodeError):
            return []

    def idle(self) -> None:
        pass

    def flush(self) -> None:
        pass

    def _post(self, path: str, body: bytes, timeout: urllib3.Timeout, expected: int) -> _Answer:
        """Only the expected status counts: a proxy's sign-in page is a 200 too."""
        try:
            response = self._pool.request(
                "POST", self._url + path, body=body, timeout=timeout, redirect=False, preload_content=False
            )
            text = response.read(_LONGEST_ANSWER)
            response.release_conn() if len(text) < _LONGEST_ANSWER else response.close()
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            cause = _root_cause(error)
            is_header = type(cause) is ValueError  # its message would quote the token
            message = f"cannot reach {self._url}: {'the token cannot be sent in a header' if is_header else cause}"
            is_settled = is_header or isinstance(cause, ssl.SSLCertVerificationError)
            raise UnavailableError(message, may_pass=not is_settled) from None
        try:
            answer = msgspec.json.decode(text, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        if response.status == expected:
            return answer
        message = f"{self._url} answered {response.status}: {answer.error[:200] or response.reason}"
        if response.status in _FAULTS_OF_THE_CHUNK:
            raise RefusedError(message)
        wait = response.headers.get("Retry-After", "")
        raise UnavailableError(
            message, float(wait) if wait.isdecimal() else 0, may_pass=response.status in _PASSING_FAULTS
        )


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
