"""Checks read tokens, and the cookies that stand for them.

A cookie is signed with the token that was given, and holds nothing else. So the server keeps no list of sessions, every
replica accepts the same cookies, and removing a token ends all of its sessions.
"""

import hashlib
import hmac
from collections.abc import Sequence

from itsdangerous import TimestampSigner
from starlette.requests import Request
from starlette.responses import Response

COOKIE = "tflogs_session"
MAX_AGE_SECONDS = 14 * 24 * 3600


class Sessions:
    def __init__(self, tokens: Sequence[str], base: str) -> None:
        self._tokens, self._path = tokens, base or "/"

    def is_token(self, given: str) -> bool:
        matches = [hmac.compare_digest(given.encode(errors="replace"), token.encode()) for token in self._tokens]
        return any(matches)

    def has_bearer_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE, "").encode(errors="replace")
        return any(_signer(token).validate(cookie, MAX_AGE_SECONDS) for token in self._tokens)

    def start(self, request: Request, response: Response, token: str) -> None:
        # Behind a proxy that ends TLS, only the browser's own word tells that it speaks HTTPS.
        is_https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
        cookie = _signer(token).sign("reader").decode()
        # With `strict`, a link in a chat message would ask for the token each time.
        response.set_cookie(
            COOKIE, cookie, MAX_AGE_SECONDS, path=self._path, secure=is_https, httponly=True, samesite="lax"
        )

    def end(self, response: Response) -> None:
        response.delete_cookie(COOKIE, path=self._path, httponly=True)


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, salt=COOKIE, key_derivation="hmac", digest_method=hashlib.sha256)
