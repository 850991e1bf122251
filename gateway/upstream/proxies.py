"""The proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY choose for an address."""

import urllib.request

from yarl import URL

from gateway.core.errors import StartupError
from gateway.core.settings import Config

_THIS_HOST = ("localhost", "127.0.0.1", "::1")


def proxy_for(address: str) -> str | None:
    """Raises StartupError for a proxy that does not speak HTTP."""
    url, proxies = URL(address), urllib.request.getproxies()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return _checked(kind, proxies[kind])


def proxy_to_gateway(address: str) -> str | None:
    """For the commands: a key that is meant for this host must not leave it."""
    try:
        return None if URL(address).host in _THIS_HOST else proxy_for(address)
    except ValueError as error:
        raise StartupError(f"{address} is not a URL: {error}") from None


def check_proxies(config: Config) -> None:
    for upstream in config.upstreams.values():
        proxy_for(upstream.base_url)
    if config.budget_webhook:
        proxy_for(config.budget_webhook.url)
    if config.prices.refresh_hours:  # genai-prices sets up every proxy, used or not
        for kind, proxy in urllib.request.getproxies().items():
            if kind in ("http", "https", "all"):
                _checked(kind, proxy)


def _checked(kind: str, proxy: str) -> str:
    try:
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        # Only the scheme is quoted: the rest may hold a password.
        found = f"a {url.scheme}:// proxy" if url.host else "not a URL"
        raise StartupError(
            f"{kind.upper()}_PROXY is {found}. Use an http:// or https:// proxy, or unset it."
        )
    return str(url)
