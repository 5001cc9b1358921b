"""distill: teach an MLP, the student, to answer like the teacher with no graph."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import Card, read_card
from hinctl.artifacts.refined import DEFAULT_PATH, choose_selection
from hinctl.artifacts.weights import save_model
from hinctl.device import computing
from hinctl.distillation.hg2m import lessons
from hinctl.distillation.student import Student, StudentSettings, with_defaults
from hinctl.errors import InputError, listed, quoted
from hinctl.files import PathLike, check_output, file_fingerprint
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.progress import log
from hinctl.runtime.probes import costs
from hinctl.schema.strict import parse_settings
from hinctl.verbs.models import load_teacher, teacher_costs
from hinctl.verbs.options import check_seed, options_given
from hinctl.verbs.students import new_student, origin_of, plain_mlp, taught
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
    parse_settings(StudentSettings, settings)
    check_seed(seed)
    check_output(output, hin, kind="student")
    with computing(device, threads) as chosen:
        graph = load_graph(hin)
        given = {"plus": plus, "inputs": inputs, **with_defaults(graph, inputs, settings or {})}
        parsed = parse_settings(StudentSettings, given)
        _check_readable(graph, parsed)
        teacher_card = _current_teacher(graph, hin, teacher_path, teacher is None, seed, chosen)
        network = load_teacher(teacher_path, teacher_card, graph, chosen)
        student = new_student(graph, network.outputs, parsed, seed, chosen)
        if graph.has_links and len(network.decoder.forms):
            student.decoder.load_state_dict(network.decoder.state_dict())
        course = lessons(graph, network, teacher_card, student, seed)
        options = options_given(plus=plus, inputs=inputs != "keys" and inputs, teacher=teacher, set=settings, seed=seed)
        origin = origin_of(teacher_card, seed) | {"options": options, "teacher": file_fingerprint(teacher_path)}
        file = taught(student, graph, course, origin, "student")
        save_model(output, file.arrays, file.card)
        plain = plain_mlp(graph, teacher_card, seed, chosen)
        comparison = {
            **({"mlp": {"metrics": plain.card.metrics, **costs(plain)}} if plain else {}),
            "teacher": {"metrics": teacher_card.metrics, **teacher_costs(network, graph, teacher_path)},
            "student": {"metrics": file.card.metrics, **costs(file)},
        }
    return {
        "output": str(output),
        **file.card.summary(),
        "teacher": {"file": str(teacher_path), "metrics": teacher_card.metrics},
        "comparison": comparison,
        **course.report,
        "seconds": time.perf_counter() - started,
    }


def _check_readable(graph: Graph, settings: StudentSettings) -> None:
    if Student.for_graph(graph, 1, settings).is_blind:
        remedy = "List some columns in the schema." if settings.inputs == "keys" else "Use --inputs keys."
        raise InputError(f"{listed(graph.targets)} has nothing for a student to read. {remedy}")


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
