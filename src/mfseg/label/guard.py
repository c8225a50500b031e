"""Who is answered. MONAI Label has no login, so by default only programs on this machine are, and no web page."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# The rest of MONAI Label forwards requests, swaps model files, or has the browser fetch scripts from the internet.
SERVED = {"activelearning", "auth", "batch", "datastore", "infer", "info", "logs", "openapi.json", "session", "train"}


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    """`hosts` are the names under which other machines may ask, and `origins` the web pages that may."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str] = (), origins: Iterable[str] = (), prefix: str = "") -> None:
        self.app, self.prefix = app, prefix
        self.hosts = {host.lower().strip("[]") for host in hosts}
        self.origins = {origin.lower().rstrip("/") for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        section = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix(self.prefix).strip("/")
        section = section.partition("/")[0]
        answer: ASGIApp = self.app
        if refusal := self._refusal(scope):
            answer = JSONResponse({"detail": refusal}, 403)
        elif section not in SERVED:
            answer = JSONResponse({"detail": "this is mfseg's MONAI Label server; see /info/"}, 404)
        elif section == "logs":
            scope = {**scope, "query_string": scope["query_string"] + b"&text=true"}
        return await answer(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        try:
            host = urlsplit(f"//{headers.get('host', '')}").hostname
        except ValueError:
            host = None
        # A page's own name can be made to point at this machine, but its requests still carry that name.
        if not is_loopback(host) and host not in self.hosts:
            return "this server does not answer under that name; see --allow-host"
        if not self.hosts and not is_loopback((scope.get("client") or [None])[0]):
            return "this server answers only its own machine; see --allow-host"
        # A browser sends no Origin for a link or an <img>, but says that another site asked.
        is_from_page = "origin" in headers or headers.get("sec-fetch-site", "none") != "none"
        if is_from_page and headers.get("origin", "").lower() not in self.origins:
            return "this server does not answer that web page; see --allow-origin"
        return None
