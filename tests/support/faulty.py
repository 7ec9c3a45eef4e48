"""A run in a child process."""

import resource
import signal
import sys

import certify
from tests.support.scenes import FACTORY


def run(data, config, out, begun, room=None):
    """With `room`, no file may grow past that many bytes."""
    begun.set()
    if room is not None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        certify.run(FACTORY, data, config=config, out=out)
    except certify.InputError:
        sys.exit(2)
