"""Joining a Ray cluster, or starting one that only this machine can reach."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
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
_LOOPBACK_VARIABLE = (
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, it applies on Linux too
)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to Ray at `address`. If the program has called `ray.init`, use that connection."""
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
    """Make the nodes that start inside this block listen only on loopback, with no API server.

    Ray has no public setting for either. Its API server starts even with `include_dashboard=False`,
    and it contacts the cloud providers' metadata addresses even with usage statistics off. The
    loopback variable is read only when Ray is imported. If Ray renames one of these private
    names, this fails before anything has started.
    """
    from ray._private import node, ray_constants

    with ExitStack() as undo:
        for owner, name, value in (
            (ray_constants, "ENABLE_RAY_CLUSTER", False),
            (node.Node, "start_api_server", lambda *_, **__: None),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if _LOOPBACK_VARIABLE in os.environ:
            undo.callback(os.environ.update, {_LOOPBACK_VARIABLE: os.environ[_LOOPBACK_VARIABLE]})
        os.environ[_LOOPBACK_VARIABLE] = "0"  # for the processes that Ray starts
        undo.callback(os.environ.pop, _LOOPBACK_VARIABLE)
        yield


def _check_answers(address: str) -> None:
    """Fail quickly on a wrong address, which Ray itself would retry for minutes."""
    with reading(f"--ray {address}"):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("give local, auto, HOST:PORT or ray://HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_ANSWER).close()
