"""Running each image as a Ray task. Ray retries a task if its worker dies."""

import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from certify import __version__
from certify.data.formats import AnyPath
from certify.errors import InputError, ModelError
from certify.evidence.record import PIPELINE_REVISION, RESCORER_REVISION
from certify.runs.cluster.connection import connected, ray
from certify.runs.cluster.model_bundle import ModelBundle
from certify.runs.worker import Done, Job, Runner, Setup, Worker
from detectors.errors import blaming
from detectors.factory import Wrapped
from detectors.loading import as_detector
from detectors.model_names import Kind, parse_model
from detectors.protocol import LoadOptions, versions
from detectors.runtimes import CPUS_VARIABLE

_MAX_CPUS_PER_WORKER = 4  # each worker holds a copy of the model
_RETRIES = 5
_loaded: dict[str, Worker] = {}  # the networks that this worker process has loaded


class Reply(NamedTuple):
    """The result of a task, with a description of the worker that produced it."""

    node: str
    process: int
    software: dict[str, object]
    setup: Setup
    done: Done | None


@contextmanager
def on_cluster(
    address: str, model: str, guard: AnyPath | None, rescorer: AnyPath | None, options: LoadOptions
) -> Iterator[Runner]:
    """Connect to the cluster, and yield a runner that sends jobs to it."""
    with blaming(model):
        is_factory = parse_model(model).kind is Kind.FACTORY
    factory = as_detector(model, options.precision, None, options.settings) if is_factory else None
    assert factory is None or isinstance(factory, Wrapped)
    bundle = ModelBundle.pack(model, factory, guard, rescorer, options)
    with connected(address):
        yield _Cluster(bundle, Worker(factory) if factory else None)


class _Cluster:
    """Sends jobs to workers, and refuses any worker whose runtime differs from the first one's.

    No hash covers everything that a factory depends on. So with a factory, each worker must also
    give the same boxes as `own`, the copy on this machine.
    """

    def __init__(self, bundle: ModelBundle, own: Worker | None) -> None:
        resources, self._in_flight = _size_workers(bundle.options.device)
        # Without max_calls, Ray starts a new process for every GPU task.
        self._task = ray.remote(max_retries=_RETRIES, max_calls=0, **resources)(_serve)
        self._name, self._bundle, self._own = bundle.name, ray.put(bundle), own
        self._trusted: set[tuple[str, int]] = set()
        first = _result(self._submit(None))
        self.setup = first.setup
        self._check(first)

    def map(self, jobs: Iterable[Job]) -> Iterator[Done]:
        running: dict[Any, Job] = {}
        waiting = iter(jobs)
        while True:
            running |= {
                self._submit(job): job for job in islice(waiting, self._in_flight - len(running))
            }
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            self._check(reply := _result(finished))
            assert reply.done
            self._compare(reply, reply.done, running.pop(finished))
            yield reply.done

    def _compare(self, reply: Reply, done: Done, job: Job) -> None:
        """Compare a worker with the local copy, until they have agreed on an image with boxes."""
        if self._own and done.passes and (reply.node, reply.process) not in self._trusted:
            if not self._own.agrees(job, done.passes):
                raise InputError(
                    f"--ray: the worker on {reply.node} is refused. For {job.sample.path}, its "
                    "copy of the model gives other boxes than this machine's"
                )
            if len(done.passes.seen.found):
                self._trusted.add((reply.node, reply.process))

    def _submit(self, job: Job | None) -> Any:
        # In a list, so that a worker fetches the bundle only if it has not yet loaded it.
        return self._task.remote(self._name, [self._bundle], job)

    def _check(self, reply: Reply) -> None:
        theirs = reply.software | _facts(reply.setup)
        here = _software() | (_model_facts(self._own.setup) if self._own else {})
        for ours, other in ((here, "this machine"), (_facts(self.setup), "the first worker")):
            for key, value in ours.items():
                if theirs.get(key) != value:
                    raise InputError(
                        f"--ray: the worker on {reply.node} is refused. It has the {key} "
                        f"{theirs.get(key)}, but {other} has {value}"
                    )


def _size_workers(device: str | None) -> tuple[dict[str, int], int]:
    """Return the resources per worker, and the number of tasks that keeps all workers busy."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if device not in (None, "cpu", "cuda"):
        raise InputError("with --ray, --device must be cpu or cuda, because Ray assigns the GPUs")
    if device != "cpu" and (gpus := sum(int(node.get("GPU", 0)) for node in nodes)):
        return {"num_gpus": 1, "num_cpus": 1}, 2 * gpus
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    if device == "cuda" or not any(cpus):
        raise InputError(f"--ray: the cluster has no {'GPU' if device == 'cuda' else 'CPU'}")
    each = math.gcd(_MAX_CPUS_PER_WORKER, *cpus)
    return {"num_cpus": each}, 2 * sum(cpus) // each


def _serve(name: str, bundle: list[Any], job: Job | None) -> Reply:
    if name not in _loaded:
        _loaded.clear()
        share = ray.get_runtime_context().get_assigned_resources()
        os.environ[CPUS_VARIABLE] = str(int(share["CPU"]))
        # Removed at once, since Ray ends a worker without letting it clean up.
        with tempfile.TemporaryDirectory(prefix="patchcert-") as folder:
            _loaded[name] = ray.get(bundle[0]).unpack(Path(folder).resolve())
    worker = _loaded[name]
    return Reply(
        ray.util.get_node_ip_address(),
        os.getpid(),
        _software(),
        worker.setup,
        worker.do(job) if job else None,
    )


def _result(task: Any) -> Reply:
    try:
        reply: Reply = ray.get(task)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, InputError | ModelError):
            raise cause from error
        raise InputError(f"--ray: {str(cause).strip().splitlines()[-1][:400]}") from error
    return reply


def _software() -> dict[str, object]:
    revision = f"{PIPELINE_REVISION}.{RESCORER_REVISION}"
    return {"patchcert": f"{__version__}, revision {revision}", **versions("pillow")}


def _model_facts(setup: Setup) -> dict[str, object]:
    return asdict(setup.identity) | {"classes": setup.names}


def _facts(setup: Setup) -> dict[str, object]:
    return _model_facts(setup) | {
        "guard's runtime": setup.guard.runtime if setup.guard else None,
        "rescorer's runtime": setup.rescorer.runtime if setup.rescorer else None,
    }
