"""distill: teach an MLP, the student, to answer like the teacher with no graph."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hinctl.artifacts.card import save_model
from hinctl.device import computing
from hinctl.distillation.distil import check_readable, distil
from hinctl.distillation.link_student import affordable_epochs
from hinctl.distillation.student import StudentSettings, with_defaults
from hinctl.errors import InputError, quoted
from hinctl.evaluation.baselines import comparison, student_costs
from hinctl.files import PathLike, check_output, file_fingerprint
from hinctl.models.teacher import current_teacher, load_teacher
from hinctl.options import check_seed, options_given
from hinctl.schema.strict import parse_settings
from hinctl.tasks import load_task
from hinctl.verbs.evaluate import evaluated

DEFAULT_TEACHER = Path("teacher.model")


def distill(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "student.model",
    teacher: PathLike | None = None,
    plus: bool = False,
    inputs: str = "auto",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Distil `teacher` by HG2M, or HG2M+ if `plus`. The default is `teacher.model`, trained first if it is absent."""
    started = time.perf_counter()
    hin, output, teacher_path = Path(hin), Path(output), Path(teacher or DEFAULT_TEACHER)
    if inputs not in ("auto", "keys", "features"):
        raise InputError(f"--inputs must be auto, keys or features, not {quoted(inputs)}.")
    if output.resolve() == teacher_path.resolve():
        raise InputError(f"{output} is the teacher. Give -o another name.")
    for name in {"plus", "inputs"} & set(settings or {}):
        raise InputError(f"--set {name}: this is an option of its own. Use --{name}.")
    parse_settings(StudentSettings, settings)
    check_seed(seed)
    check_output(output, hin, kind="student")
    with computing(device, threads) as chosen:
        task = load_task(hin)
        given = {"plus": plus, "inputs": inputs, **with_defaults(task.KIND, inputs, settings or {})}
        parsed = parse_settings(StudentSettings, given)
        check_readable(task, parsed)
        card = current_teacher(task, hin, teacher_path, teacher is None, seed, chosen)
        model = load_teacher(teacher_path, card, task, chosen)
        if "epochs" not in (settings or {}):
            parsed = parsed.model_copy(update={"epochs": affordable_epochs(model, parsed.epochs)})
        student, trained, report = distil(model, card, parsed, seed, hin)
        asked = None if inputs == "auto" else inputs
        student.card.options = options_given(plus=plus, inputs=asked, teacher=teacher, set=settings, seed=seed)
        student.card.teacher = file_fingerprint(teacher_path)
        save_model(output, student.arrays, student.card)
        compared = comparison(model, teacher_path, card, student_costs(trained, output, student), student.card)
    # The student is written, so no test label can change it.
    evaluation = evaluated(output, hin, task, False, seed, device, threads)
    return {
        "headline": evaluation["headline"],
        **({"differences": evaluation["differences"]} if evaluation["baselines"] else {}),
        "positive": evaluation["positive"],
        "cutoffs": evaluation["cutoffs"],
        "notes": evaluation["notes"],
        "output": str(output),
        **student.card.summary(),
        "teacher": {"file": str(teacher_path), "metrics": card.metrics},
        "comparison": compared,
        **report,
        "seconds": time.perf_counter() - started,
    }
