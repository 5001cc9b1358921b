"""Links between nodes. A model embeds the nodes at both ends, and a pair's score is the product of its embeddings."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.data.sql import literal
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import known_links, no_candidates
from hinctl.tasks import confusion
from hinctl.tasks.ranking import LinkEvaluator, Towers, towers_of
from hinctl.tasks.task import Answers, Calibration, Evaluation, Metrics, Scorer, Task

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder
    from hinctl.tasks.objectives import Head, Objective


class LinkTask(Task):
    KIND = "link"
    METRICS = ("roc_auc", "mrr", "recall_at_20")
    HEADLINE = "roc_auc"
    BASELINE = "popularity"

    @classmethod
    def read_examples(cls, reader: HinReader, part: str) -> Examples:
        table = "test_pairs" if part == "test" else "pairs"
        parts = []
        for index, relation in enumerate(reader.manifest.predicted):
            stored = reader.table(f"FROM {table} WHERE part = '{part}' AND relation = {literal(relation.name)}")
            sources = reader.numbers[relation.source][stored["source"].to_numpy()]
            targets = reader.numbers[relation.target][stored["target"].to_numpy()]
            parts.append(np.column_stack([np.full(len(stored), index), sources, targets, stored["label"].to_numpy()]))
        pairs = np.concatenate(parts).astype(np.int64)
        return Examples(pairs[:, :3], pairs[:, 3:] > 0).take(np.lexsort(pairs.T))

    def fold(self, index: int, seed: int) -> tuple[Examples, Examples]:
        """Other links could only be held out by making the graph again, so the folds differ in their seeds alone."""
        return self.train, self.valid

    def head(self, settings: Any) -> "Head":
        from hinctl.tasks.objectives import LinkHead  # This imports torch.

        return LinkHead(self, settings)

    def objective(self, network: Any, train: Examples, valid: Examples) -> "Objective":
        from hinctl.tasks.objectives import LinkObjective

        return LinkObjective(self, network, train, valid)

    def evaluator(self, held_out: Examples) -> LinkEvaluator:
        """Links of earlier parts are neither negatives nor candidates."""
        return self._validator if held_out is self.valid else LinkEvaluator(self.graph, held_out, self.known)

    @cached_property
    def _validator(self) -> LinkEvaluator:
        return LinkEvaluator(self.graph, self.valid, self.train)

    def towers(self, model: Scorer) -> Towers:
        return self.towers_from(self.embeddings(model), model.bilinear_forms)

    def towers_from(self, embeddings: np.ndarray, forms: np.ndarray) -> Towers:
        return towers_of(self.graph.manifest, self._by_type(embeddings), forms)

    def excluded(self) -> list[Any]:
        """For each relation, the pairs that cannot be new links: sources by targets."""
        return [no_candidates(self.graph, self.known, index) for index in range(len(self.graph.manifest.predicted))]

    def loss(self, model: Scorer, held_out: Examples) -> float:
        return self.evaluator(held_out).loss(self.towers(model))

    def validation_loss(self, outputs: np.ndarray, forms: np.ndarray) -> float:
        return self._validator.loss(self.towers_from(outputs, forms))

    def calibrate(self, model: Scorer) -> tuple[Calibration, Metrics]:
        return Calibration(scale=[1]), self.evaluator(self.valid).metrics(self.towers(model))

    def baseline(self, examples: Examples) -> Metrics:
        return self.evaluator(examples).metrics(self._popularity())

    def _popularity(self) -> Towers:
        """A target scores its number of training links, whatever the source."""
        towers = []
        for index in range(len(self.graph.manifest.predicted)):
            links = known_links(self.graph, self.train, index)
            towers.append((np.ones((links.shape[0], 1), np.float32), links.sum(axis=0, dtype=np.float32)[:, None]))
        return towers

    def evaluate(self, model: Scorer, calibration: Calibration, whole: Graph, test: Examples) -> Evaluation:
        parts = {"valid": self.valid, "test": test} if test.labels.any() else {"valid": self.valid}
        evaluators = {name: self.evaluator(part) for name, part in parts.items()}
        towers = self.towers(model)
        last = list(parts)[-1]
        return Evaluation(
            rows={name: int(part.labels.sum()) for name, part in parts.items()},
            estimates={name: evaluator.estimates(towers) for name, evaluator in evaluators.items()},
            baseline={name: evaluator.estimates(self._popularity()) for name, evaluator in evaluators.items()},
            confusion={"part": last, **confusion.of_links(*evaluators[last].scores(towers))},
        )

    def embeddings(self, model: Scorer) -> np.ndarray:
        return model.predict(self.graph, np.arange(self.graph.target_count))

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return outputs

    def student_arrays(self, student: Scorer) -> dict[str, Any]:
        """Every node's key and embedding, and the links that exist, to rank candidates by."""
        arrays: dict[str, Any] = {}
        for name, embeddings in self._by_type(self.embeddings(student)).items():
            arrays |= {f"nodes.{name}": self.graph.keys[name], f"embeddings.{name}": embeddings}
        for index, pairs in enumerate(self.excluded()):
            arrays[f"links.{index}"] = np.array(pairs.nonzero(), np.int32)
        return arrays

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        return {"embedding": outputs}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        op.output("embedding", op("Gemm", states, *layer), np.float32, ["rows", len(layer[1])])

    def _by_type(self, embeddings: np.ndarray) -> dict[str, np.ndarray]:
        starts = self.graph.target_starts.items()
        return {name: embeddings[start : start + self.graph.sizes[name]] for name, start in starts}
