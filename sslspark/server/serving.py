"""A server on loopback, on a thread of its own, and the browser that is sent to it."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from sslspark.api.session import Session
from sslspark.errors import InputError
from sslspark.server.actions import Actions
from sslspark.server.app import app_of
from sslspark.server.guard import Guard

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 5  # for the requests under way, when it stops


def listener(port: int) -> socket.socket:
    """On any free port, for 0."""
    try:
        found = socket.create_server((LOOPBACK, port))
    except OSError:
        raise InputError(
            f"--port must be one that is free, but {port} cannot be used. Leave it out to get any."
        ) from None
    # Connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    found.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return found


@contextmanager
def serving(session: Session, on: socket.socket, pictures: Path | None = None) -> Iterator[str]:
    """Gives the page's address, with its token."""
    token, port = secrets.token_urlsafe(32), on.getsockname()[1]
    config = uvicorn.Config(
        Guard(app_of(Actions(session, pictures)), token, port),
        ws="none",
        lifespan="off",
        proxy_headers=False,
        log_config=None,
        access_log=False,  # which would show the token
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([on],), name="server", daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{port}/?token={token}"
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def shown_in_browser(address: str) -> Iterator[None]:
    """By way of a private file, since any user can list the arguments of a browser."""
    with tempfile.TemporaryDirectory(prefix="sslspark-") as folder:
        file = Path(folder, "label.html")
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
        threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()
        yield
