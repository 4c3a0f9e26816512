"""The sockets that the servers listen on."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

from stapes.errors import ArgumentError

LOOPBACK = "127.0.0.1"


def listen_on(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        raise ArgumentError(f"cannot listen on {host}:{port} ({error}); choose another address or port") from error
    # Connections inherit this. Without it, the second small write of a reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def listening_at(path: Path) -> Iterator[socket.socket]:
    """A Unix socket. It replaces one that a killed server left, but never that of a server that still runs."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            if _is_abandoned(path):
                path.unlink()
            listener.bind(os.fspath(path))
        except OSError as error:
            raise ArgumentError(f"cannot listen on {path} ({error}); choose another path") from error
        try:
            listener.listen()
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _is_abandoned(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return path.is_socket() and probe.connect_ex(os.fspath(path)) == errno.ECONNREFUSED


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_public(listener: socket.socket) -> bool:
    return not ip_address(listener.getsockname()[0]).is_loopback
