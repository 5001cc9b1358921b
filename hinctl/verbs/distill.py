"""distill: teach an MLP, the student, to answer like the teacher with no graph."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import Card, file_fingerprint, read_card
from hinctl.artifacts.refined import DEFAULT_PATH, choose_selection
from hinctl.artifacts.weights import save_model
from hinctl.distillation.hg2m import lessons
from hinctl.distillation.student import Student, StudentSettings, fit_student
from hinctl.engine.device import computing
from hinctl.errors import InputError, quoted
from hinctl.files import PathLike, check_output
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.progress import log
from hinctl.schema.strict import parse_settings
from hinctl.verbs.models import calibrate, load_model, logits_of
from hinctl.verbs.options import check_seed, options_given
from hinctl.verbs.train import make_teacher

DEFAULT_TEACHER = Path("teacher.model")


def distill(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "student.model",
    teacher: PathLike | None = None,
    plus: bool = False,
    inputs: str = "keys",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Distil `teacher` by HG2M, or HG2M+ if `plus`. The default is `teacher.model`, trained first if it is absent."""
    started = time.perf_counter()
    hin, output, teacher_path = Path(hin), Path(output), Path(teacher or DEFAULT_TEACHER)
    if inputs not in ("keys", "features"):
        raise InputError(f"--inputs must be keys or features, not {quoted(inputs)}.")
    if output.resolve() == teacher_path.resolve():
        raise InputError(f"{output} is the teacher. Give -o another name.")
    for name in {"plus", "inputs"} & set(settings or {}):
        raise InputError(f"--set {name}: this is an option of its own. Use --{name}.")
    parsed = parse_settings(StudentSettings, {"plus": plus, "inputs": inputs, **(settings or {})})
    check_seed(seed)
    check_output(output, hin, kind="model")
    with computing(device, threads) as chosen:
        graph = load_graph(hin)
        if not graph.manifest.target.classes:
            raise InputError(
                f"distill needs classes, and the task of {hin} is '{graph.manifest.target.kind}'. Use 'hinctl train'."
            )
        torch.manual_seed(seed)
        student = Student(graph, parsed).to(chosen)
        teacher_card = _current_teacher(graph, hin, teacher_path, teacher is None, seed, chosen)
        logits = logits_of(load_model(teacher_path, teacher_card, graph, chosen), graph)
        targets, report = lessons(graph, teacher_card, logits, student, seed)
        # Whether or not a teacher was trained just now, the student meets the same random numbers.
        torch.manual_seed(seed)
        fit = fit_student(student, graph, targets, "student")
        calibration, metrics = calibrate(student, graph)
    card = Card(
        **teacher_card.model_dump(include={"graph", "task", "classes", "selection", "refit", "baseline"}),
        role="student",
        model="mlp",
        settings=parsed.model_dump(),
        seed=seed,
        calibration=calibration,
        metrics=metrics,
        epochs=fit.best_epoch,
        options=options_given(plus=plus, inputs=inputs != "keys" and inputs, teacher=teacher, set=settings, seed=seed),
        teacher=file_fingerprint(teacher_path),
    )
    save_model(output, student, card)
    return {
        "output": str(output),
        **card.summary(),
        "teacher": {"file": str(teacher_path), "metrics": teacher_card.metrics},
        **report,
        "seconds": time.perf_counter() - started,
    }


def _current_teacher(graph: Graph, hin: Path, path: Path, is_default: bool, seed: int, device: torch.device) -> Card:
    """A user's teacher is never replaced. The one that distill made itself is, when it no longer fits."""
    card = read_card(path) if path.exists() or not is_default else None
    if card and not (is_default and card.automatic):
        _check_teacher(card, path, graph, hin)
        return card
    wanted = graph.manifest.fingerprint, *choose_selection(None, graph.manifest, hin), seed
    if card and (card.graph, card.selection, card.advice, card.seed) == wanted:
        return card
    log.info("Training %s %s.", path, "again, for the current graph, selection and seed" if card else "first")
    return make_teacher(graph, hin, path, seed, device, automatic=True)


def _check_teacher(card: Card, path: Path, graph: Graph, hin: Path) -> None:
    if card.role != "teacher":
        raise InputError(f"{path} is a student. Give --teacher a file that 'hinctl train' wrote.")
    card.check_graph(path, graph.manifest, hin)
    source = card.selection_source or str(DEFAULT_PATH)
    if Path(source).is_file() and choose_selection(source, graph.manifest, hin)[0] != card.selection:
        raise InputError(f"{path} was trained on an earlier selection than {source}. Run: {card.command(path, hin)}")
