"""How a runner reaches the server."""

from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    """Follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY, but not for loopback, as Terraform does."""
    scheme, host = urlsplit(url).scheme, urlsplit(url).hostname or ""
    address = getproxies().get(scheme)
    if not address or host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return urllib3.PoolManager(**options)
    proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)
