"""From relational tables to a deployable model. Each verb of the command line is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hinctl.errors import GateFailure, InputError

if TYPE_CHECKING:
    from hinctl.pipeline.run import run
    from hinctl.runtime.student import load
    from hinctl.verbs.atomize import atomize
    from hinctl.verbs.distill import distill
    from hinctl.verbs.evaluate import evaluate
    from hinctl.verbs.export import export
    from hinctl.verbs.import_graph import import_graph
    from hinctl.verbs.init import init
    from hinctl.verbs.inspect import inspect
    from hinctl.verbs.predict import predict
    from hinctl.verbs.refine import refine
    from hinctl.verbs.report import report
    from hinctl.verbs.train import train

__version__ = "0.1.0"
_HOMES = {"load": "hinctl.runtime.student", "run": "hinctl.pipeline.run"}
__all__ = [
    "GateFailure",
    "InputError",
    "atomize",
    "distill",
    "evaluate",
    "export",
    "import_graph",
    "init",
    "inspect",
    "load",
    "predict",
    "refine",
    "report",
    "run",
    "train",
]


def __getattr__(name: str) -> Any:
    # A verb is imported on first use, so that those which need no torch never load it.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, f"hinctl.verbs.{name}")), name)
    raise AttributeError(f"module 'hinctl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
