"""Follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY, but not for loopback, as Terraform does."""

from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3


class Proxy(NamedTuple):
    url: urllib3.util.Url  # without the login
    headers: dict[str, str]  # the login, if there is one


def proxy_for(scheme: str, host: str) -> Proxy | None:
    """The proxy that the environment names for a host, or None if the host is reached directly."""
    address = getproxies().get(scheme)
    if not address or host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    url = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
    return Proxy(url._replace(auth=None), urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth)))


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    """Returns a connection pool that reaches the URL, through a proxy if the environment names one."""
    if proxy := proxy_for(urlsplit(url).scheme, urlsplit(url).hostname or ""):
        return urllib3.ProxyManager(proxy.url.url, proxy_headers=proxy.headers, **options)
    return urllib3.PoolManager(**options)
