"""Computing the training images' descriptors on all cores.

Each process holds a part of the images and runs every program on it. This balances the load, and
no map is computed or cached twice.
"""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

import cv2
import numpy as np
from numpy.typing import NDArray

from certify.art.brain.cortex import Cortex
from certify.art.brain.operators import Maps
from certify.art.brain.pooling import POOLING
from certify.art.brain.program import Program
from certify.errors import InputError

Describe = Callable[[Sequence[Program]], Iterator[Maps]]


@contextmanager
def describing(images: NDArray[np.uint8], cores: int, population: int) -> Iterator[Describe]:
    """Start the worker processes, and yield a function from programs to their descriptors."""
    context, workers = multiprocessing.get_context("spawn"), []
    pipes: list[Connection] = []

    def describe(programs: Sequence[Program]) -> Iterator[Maps]:
        for pipe in pipes:
            pipe.send(programs)
        for _ in programs:
            yield np.concatenate([pipe.recv() for pipe in pipes])

    try:
        for _ in range(min(cores, len(images))):
            ours, theirs = context.Pipe()
            workers.append(context.Process(target=_serve, args=(theirs, population), daemon=True))
            workers[-1].start()
            theirs.close()
            pipes.append(ours)
        for pipe, share in zip(pipes, np.array_split(images, len(pipes)), strict=True):
            pipe.send(share)
        yield describe
    except (EOFError, ConnectionError) as error:
        raise InputError("a worker process died; repeat the command to resume") from error
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _serve(pipe: Connection, population: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    with suppress(EOFError, ConnectionError):  # the parent is gone
        cortex = Cortex(pipe.recv(), programs_kept=population)
        while True:
            for program in pipe.recv():
                pipe.send(cortex.describe(program, POOLING))
