"""Test scores of the default link teacher and its student, beside exact EASE and implicit's ALS on the same links.

    python -m benchmarks.recommenders DATA [lastfm lastfm-unseen amazon pubmed retail] [--seeds 3]

Every rival's settings are chosen on the validation links. It needs `pip install implicit`.
"""

import argparse
import itertools
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import yaml
from implicit.als import AlternatingLeastSquares
from scipy import sparse

import hinctl
from benchmarks.common import machine, spread
from hinctl.device import computing
from hinctl.distillation.link_student import LinkStudent
from hinctl.distillation.student import StudentSettings
from hinctl.models.teacher import TeacherOptions, load_teacher, train_teacher
from hinctl.recommend.towers import TowerRanking
from hinctl.tasks import load_for_evaluation
from hinctl.tasks.link_baselines import ranked_by

SCHEMAS = Path(__file__).parent.parent / "schemas"
DATASETS = ("lastfm", "lastfm-unseen", "amazon", "pubmed", "retail")
ALS_GRID = [
    {"factors": factors, "regularization": penalty, "alpha": alpha}
    for factors, (penalty, alpha) in itertools.product((16, 64, 192), ((1, 3), (10, 3), (30, 20)))
]


def compiled(name, data, folder):
    hin = folder / "atomic.hin"
    if not name.startswith("lastfm"):
        hinctl.atomize(data / name, schema=SCHEMAS / f"{name.replace('retail', 'retail-next')}.yaml", output=hin)
        return hin
    hinctl.import_graph("hgb", data / "hgb" / "LastFM", output=folder / "tables")
    if name == "lastfm-unseen":
        # A fifth of the users are held out whole.
        path = folder / "tables" / "schema.yaml"
        schema = yaml.safe_load(path.read_text())
        schema["tables"]["user-artist"]["where"] = "label = 1"
        schema["task"] = {"link": "user-artist", "split": {"unseen": 1}}
        path.write_text(yaml.safe_dump(schema))
    hinctl.atomize(folder / "tables", output=hin)
    return hin


@dataclass(frozen=True)
class DenseRanking:
    """Ranks by rows of scores that are computed whole."""

    history: object
    relation: int
    rows_of: object

    def scores(self, pairs):
        return np.zeros(len(pairs))

    def best(self, sources, count):
        found = []
        for block in np.array_split(sources, 1 + len(sources) // 1000):
            scores = self.rows_of(block)
            scores[self.history.excluded[self.relation][block].nonzero()] = -np.inf
            found.append(torch.from_numpy(scores).topk(count))
        return np.vstack([one.indices for one in found]), np.vstack([one.values for one in found])


def exact_ease(penalty):
    """Written apart from hinctl's own, with no pruning and no blocks."""

    @cache
    def solved(history, relation):
        links = history.links[relation]
        used = np.flatnonzero(links.sum(axis=0))
        links = links[:, used]
        if links.shape[0] < links.shape[1]:
            inverse = regularised_inverse(links @ links.T, penalty)
            right = np.ascontiguousarray((links.T @ inverse).T)
            own = (links * right).sum(axis=0)
            return used, lambda rows: ((rows @ links.T).toarray() @ right - rows.toarray() * own) / (1 - own)
        weights = regularised_inverse(links.T @ links, penalty)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0)
        return used, lambda rows: rows @ weights

    def ranking(history, relation):
        used, product = solved(history.fitted, relation)
        links = history.links[relation]
        popularity = links.sum(axis=0)

        def rows_of(sources):
            scores = np.tile(1e-12 * popularity, (len(sources), 1)).astype(np.float32)
            scores[:, used] += product(links[sources][:, used])
            return scores

        return DenseRanking(history, relation, rows_of)

    return lambda history: [ranking(history, relation) for relation in range(len(history.links))]


def regularised_inverse(gram, penalty):
    dense = torch.from_numpy(gram.toarray())
    dense.diagonal().add_(penalty)
    return torch.cholesky_inverse(torch.linalg.cholesky(dense)).contiguous().numpy()


def als(settings, seed):
    @cache
    def fitted(history, relation):
        model = AlternatingLeastSquares(**settings, random_state=seed, use_gpu=False)
        model.fit(sparse.csr_matrix(history.links[relation]), show_progress=False)
        return model

    def ranking(history, relation):
        model = fitted(history.fitted, relation)
        links = sparse.csr_matrix(history.links[relation])
        users = model.user_factors.copy()
        # Sources that were not in training are folded in.
        new = np.flatnonzero(np.diff(links.indptr) != np.diff(history.fitted.links[relation].indptr))
        if len(new):
            users[new] = model.recalculate_user(new, links[new])
        return TowerRanking(history, relation, users, model.item_factors)

    return lambda history: [ranking(history, relation) for relation in range(len(history.links))]


def tuned_ease(goodness, penalty):
    """From hinctl's own best penalty, by factors of three for as long as that helps."""
    best = exact_ease(penalty)
    score = goodness(best)
    for factor in (3, 1 / 3):
        while (gain := goodness(other := exact_ease(penalty * factor)) - score) > 1e-4:
            best, score, penalty = other, score + gain, penalty * factor
    return best, penalty


def measure(name, data, seeds, folder):
    hin = compiled(name, data, folder)
    task, _, test = load_for_evaluation(hin)
    tester = task.testers(test)["test_unseen" if name.endswith("unseen") else "test"]
    metric = "map_at_10" if name == "retail" else "recall_at_20"
    found = {}

    def record(model, rankings):
        metrics = tester.metrics(rankings)
        found.setdefault(model, []).append(metrics)

    def goodness(rankings):
        return task.validator.metric(rankings, metric)

    device = torch.device("cpu")
    for seed in range(seeds):
        started = time.perf_counter()
        path = folder / "teacher.model"
        card = train_teacher(task, hin, path, TeacherOptions(seed, selection="auto"), device)
        teacher = load_teacher(path, card, task, device)
        record(f"teacher ({card.model})", teacher.rankings)
        # The towers have no part in its lists.
        torch.manual_seed(seed)
        student = LinkStudent(task, card.selection, StudentSettings(), outputs=1)
        student.learn_ranking(teacher)
        record("student", student.rankings)
        print(f"{name}, seed {seed}: {time.perf_counter() - started:.0f} s", flush=True)
    for rival in task.baseline_settings:
        signals = task.baseline_signals(rival)
        record(f"hinctl's {rival}", lambda history, signals=signals: ranked_by(signals, history))
    ease, penalty = tuned_ease(goodness, task.baseline_settings["ease"])
    record(f"exact EASE, penalty {penalty:g}", ease)
    settings = max(ALS_GRID, key=lambda settings: goodness(als(settings, 0)))
    for seed in range(seeds):
        record(f"ALS {settings}", als(settings, seed))
    print(f"{name}: {sum(len(window.sources) for window in tester.windows):,} test sources")
    for model, runs in found.items():
        names = [one for one in runs[0] if one != "mrr" and not (one == "roc_auc" and "exact" in model)]
        figures = (f"{one} {spread([100 * run[one] for run in runs])}" for one in names)
        print(f"  {model}: {', '.join(figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("datasets", nargs="*", default=DATASETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    print(machine("torch", "lightgbm", "implicit"))
    for name in arguments.datasets:
        with TemporaryDirectory() as folder, computing("cpu", arguments.threads):
            measure(name, arguments.data, arguments.seeds, Path(folder))


if __name__ == "__main__":
    main()
