"""Classification of network addresses."""

import ipaddress
import socket
from urllib.parse import urlsplit


def is_loopback_url(url: str, *, trust_dns: bool = False) -> bool:
    """Return whether a connection to `url` stays on this host: `localhost`, a loopback or an unspecified address.

    `trust_dns` adds this host's own name and subdomains of `localhost`. A resolver can map those to another host, so
    leave it off when the result decides whether a credential is sent.
    """
    host = (urlsplit(url).hostname or "").removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        is_alias = host == socket.gethostname().lower() or host.endswith(".localhost")
        return host == "localhost" or (trust_dns and is_alias)
    return address.is_loopback or address.is_unspecified
