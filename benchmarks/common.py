"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.metadata import version
from statistics import fmean, stdev

import psutil


def machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}"


def run_measured(command, folder):
    """Run a command to its end. Returns its stdout, its wall time in seconds and its peak memory in GB.

    The memory is that of the process at its peak, or of it and its workers together, looked at twice a second.
    """
    started, together, ended = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen([str(part) for part in command], cwd=folder, stdout=subprocess.PIPE)

    def watch(parent):
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                together.append(sum(member.memory_info().rss for member in [parent, *parent.children(recursive=True)]))

    threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if status:
        sys.exit(f"failed: {command}")
    alone = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return output, time.perf_counter() - started, max(alone, *together) / 1e9


def run_hinctl(folder, *arguments):
    output, seconds, gigabytes = run_measured([sys.executable, "-m", "hinctl", *arguments, "--json"], folder)
    return json.loads(output), seconds, gigabytes


def spread(values, digits=1):
    """Mean and sample standard deviation."""
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")
