"""Joining a Ray cluster, or starting one that only this machine can reach."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest.mock import patch
from urllib.parse import urlsplit

from certify.errors import InputError
from certify.files import reading
from detectors.errors import blaming

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray
except ImportError as error:
    raise InputError("--ray needs Ray: pip install 'patchcert[ray]'") from error

__all__ = ["connected", "ray"]

_SECONDS_TO_ANSWER = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A program that has already called `ray.init` keeps its own connection."""
    if ray.is_initialized():
        yield
        return
    local = address == "local"
    if address not in ("local", "auto"):
        _check_answers(address)
    with blaming(f"--ray {address}"), private_start() if local else nullcontext():
        ray.init(
            address,
            include_dashboard=False if local else None,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def private_start() -> Iterator[None]:
    """Nodes started in here listen on loopback alone, and have no API server.

    That server asks the clouds' metadata addresses where it runs, even with usage statistics off.
    """
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _check_answers(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    with reading(f"--ray {address}"):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("give local, auto, HOST:PORT or ray://HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_ANSWER).close()
