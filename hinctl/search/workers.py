"""Processes on this machine that run trials. One that is killed, as for memory, takes only its trial with it."""

import os
import signal
import threading
import time
from concurrent.futures import Future
from typing import Protocol

import psutil
import torch
from loky import ProcessPoolExecutor

from hinctl.models.config import total_bytes
from hinctl.search.trial import Outcome, Trial, run_trial
from hinctl.tasks import Task

# A worker's memory: the libraries and a bank of kernels, and so many times the graph's own arrays.
WORKER_BYTES, GRAPH_COPIES = 1_500 << 20, 6
# The same on a GPU, which the workers share: a CUDA context, and the states of a training.
CARD_BYTES, CARD_COPIES = 2 << 30, 64
# No rung but an exact search's has more trials at once.
MAX_WORKERS = 32
# loky would take a worker's growth in a large trial for a leak, and replace the worker with one that has no graph.
WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}

_task: Task


class Workers(Protocol):
    # How many trials can run at once.
    count: int

    def submit(self, trial: Trial) -> Future[Outcome]:
        """The future raises if its worker is lost."""

    def close(self) -> None:
        """Stop at once, whatever is running."""


class LocalWorkers:
    """Each worker is a pool of its own, since a pool fails all its tasks when it loses a process."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self._task = task
        self._device = str(device)
        fitting = psutil.virtual_memory().available // (WORKER_BYTES + GRAPH_COPIES * task.graph.nbytes)
        if device.type == "cuda":
            fitting = min(fitting, total_bytes(device) // (CARD_BYTES + CARD_COPIES * task.graph.nbytes))
        self.count = max(1, min(torch.get_num_threads(), fitting, MAX_WORKERS))
        self._latest: dict[ProcessPoolExecutor, Future[Outcome]] = {}

    def submit(self, trial: Trial) -> Future[Outcome]:
        for pool, future in list(self._latest.items()):
            if future.done() and future.exception():
                pool.shutdown(wait=False, kill_workers=True)
                del self._latest[pool]
        if pool := next((pool for pool, future in self._latest.items() if future.done()), None):
            self._latest[pool] = pool.submit(_run, trial, self._device, None)
        else:
            pool = ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT)
            self._latest[pool] = pool.submit(_run, trial, self._device, self._task)
        return self._latest[pool]

    def close(self) -> None:
        for pool in self._latest:
            pool.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    # Ctrl-C reaches every process of the terminal, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run(trial: Trial, device: str, task: Task | None) -> Outcome:
    """The graph comes with a worker's first trial."""
    global _task
    _task = task or _task
    return run_trial(_task, trial, device)
