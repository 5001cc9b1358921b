"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from statistics import fmean, stdev


def machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}"


def run_measured(command, folder):
    """Run a command to its end. Returns its stdout, its wall time in seconds and its peak memory in GB."""
    started = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], cwd=folder, stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return output, time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_hinctl(folder, *arguments):
    output, seconds, gigabytes = run_measured([sys.executable, "-m", "hinctl", *arguments, "--json"], folder)
    return json.loads(output), seconds, gigabytes


def spread(values, digits=1):
    """Mean and sample standard deviation."""
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")
