"""Trials on a Ray cluster."""

import logging
import os
import signal
import threading
from concurrent.futures import Future
from typing import Any

import torch

from hinctl.errors import InputError, missing_extra, quoted
from hinctl.progress import log
from hinctl.search.trial import Outcome, Trial, run_trial
from hinctl.tasks import Task

# A Ray that hinctl starts reports no usage statistics, and is not a cluster that other machines could join.
LOCAL_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class RayWorkers:
    """A trial takes one GPU if the cluster has any and `device` allows it, else one CPU."""

    def __init__(self, task: Task, address: str, device: str) -> None:
        if address == "local":
            for name, value in LOCAL_ENVIRONMENT.items():
                os.environ.setdefault(name, value)
        try:
            import ray
        except ImportError as error:
            raise missing_extra("--ray", "ray") from error
        self._ray: Any = ray
        # A caller's own connection is used as it is, and left open.
        self._is_mine = not ray.is_initialized()
        if self._is_mine:
            self._connect(address)
        resources = ray.cluster_resources()
        gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
        self.count = max(1, gpus or int(resources.get("CPU", 0)))
        self._device = "cuda" if gpus else "cpu"
        log.info("%ss for trainings on Ray: %d.", "GPU" if gpus else "CPU", self.count)
        # Ray keeps a GPU worker for one call unless told otherwise. Lost trials are submitted again by the caller.
        self._remote = ray.remote(num_cpus=1, num_gpus=min(gpus, 1), max_calls=0, max_retries=0)(run_trial)
        self._task = task
        self._stored = None
        self._running: dict[Future[Outcome], Any] = {}

    def _connect(self, address: str) -> None:
        own = {"num_cpus": torch.get_num_threads(), "include_dashboard": False} if address == "local" else {}
        on_termination = signal.getsignal(signal.SIGTERM)
        try:
            self._ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
        except (ConnectionError, ValueError) as error:
            remedy = "Give the HOST:PORT that 'ray start --head' printed, or 'local'."
            raise InputError(f"--ray {quoted(address)}: cannot connect to a Ray cluster there. {remedy}") from error
        # Ray puts a handler of its own there.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)

    def submit(self, trial: Trial) -> Future[Outcome]:
        # Each node fetches an object once, into memory that its workers share.
        self._stored = self._stored or self._ray.put(self._task)
        reference = self._remote.remote(self._stored, trial, self._device)
        future = reference.future()
        self._running = {other: held for other, held in self._running.items() if not other.done()} | {future: reference}
        return future

    def close(self) -> None:
        if self._is_mine:
            self._ray.shutdown()
        else:
            for reference in self._running.values():
                self._ray.cancel(reference, force=True)
