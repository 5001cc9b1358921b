"""Real worker processes, and a real Ray on loopback."""

import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from tests.support import Compiled, one_column, with_task

REFINE = [
    sys.executable,
    "-m",
    "hinctl",
    "refine",
    "--budget",
    "12",
    "--tune",
    "1",
    "--set",
    "epochs=20",
    "--device",
    "cpu",
]
PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A graph, and what an undisturbed search on one thread finds in it."""
    folder = tmp_path_factory.mktemp("searched")
    Compiled(folder, one_column("[category, number]"), {"t": with_task(x=[row % 6 for row in range(90)])})
    subprocess.run([*REFINE, "--threads", "1"], cwd=folder, check=True)
    return str(folder / "atomic.hin"), (folder / "refined.yaml").read_text()


def wait_for(find):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def workers_once_training(process, folder, mark):
    journal = Path(folder, ".refined.yaml.journal")
    wait_for(lambda: journal.exists() and "losses" in journal.read_text())

    def is_worker(child):
        try:
            return mark in " ".join(child.cmdline())
        except psutil.Error:
            return False

    return wait_for(lambda: list(filter(is_worker, psutil.Process(process.pid).children(recursive=True))))


@pytest.mark.parametrize(
    ("options", "mark"),
    [
        ([], "popen_loky"),
        pytest.param(
            ["--ray", "local"], "ray::run_trial", marks=pytest.mark.skipif(not find_spec("ray"), reason="needs ray")
        ),
    ],
)
def test_a_killed_worker_changes_nothing(searched, tmp_path, options, mark):
    hin, expected = searched
    with subprocess.Popen([*REFINE, hin, "--threads", "2", *options], cwd=tmp_path) as process:
        workers_once_training(process, tmp_path, mark)[0].kill()
    assert process.returncode == 0
    assert (tmp_path / "refined.yaml").read_text() == expected


def test_a_stopped_search_leaves_no_process_and_resumes(searched, tmp_path):
    hin, expected = searched
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        (tmp_path / ".refined.yaml.journal").unlink(missing_ok=True)
        with subprocess.Popen([*REFINE, hin], cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE) as process:
            workers = workers_once_training(process, tmp_path, "popen_loky")
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
            # The pipe closes when the last worker has gone.
            assert b"Traceback" not in process.communicate(timeout=PATIENCE_SECONDS)[1]
        assert workers and process.returncode == status
    subprocess.run([*REFINE, hin], cwd=tmp_path, check=True)
    assert (tmp_path / "refined.yaml").read_text() == expected
