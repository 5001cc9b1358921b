"""Links between nodes: for each source, which targets it links to next."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hinctl.data.examples import Examples, Links, Pairs
from hinctl.data.reader import HinReader
from hinctl.data.sql import literal
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import known_links
from hinctl.recommend.history import History
from hinctl.recommend.signals import EaseSignal, Signal
from hinctl.recommend.towers import by_type, tower_rankings
from hinctl.tasks import confusion
from hinctl.tasks.link_baselines import baseline_names, baseline_signals, ranked_by, tuned_setting
from hinctl.tasks.ranking import OF_LISTS, OF_PAIRS, LinkEvaluator, Rankings
from hinctl.tasks.task import Answers, Calibration, Evaluation, Metrics, Scorer, Task

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder
    from hinctl.tasks.objectives import Head, Objective

CUTOFF_COLUMN = 3
EARLIER_HISTORIES = 3


class LinkModel(Protocol):
    @property
    def rankings(self) -> Rankings: ...


class LinkTask(Task):
    KIND = "link"
    METRICS = (*OF_LISTS, *OF_PAIRS)
    HEADLINE = "ndcg_at_20"
    # Most recommendations go to sources that are known.
    HEADLINE_PARTS = ("test", "valid")
    BASELINE = "popularity"
    train: Pairs
    valid: Pairs

    def __init__(self, graph: Graph, train: Examples, valid: Examples) -> None:
        super().__init__(graph, train, valid)
        # Each baseline's setting, once it is tuned or taken from a model's card.
        self.baseline_settings: dict[str, float | None] = {}
        # For models that are trained again and again in a search: whatever they can use again.
        self.fit_cache: dict[Any, Any] = {}

    @classmethod
    def read_examples(cls, reader: HinReader, part: str) -> Pairs:
        prefix = "test_" if part == "test" else ""
        is_first_format = reader.manifest.format_version == 1
        columns = ["0", "label", "false"] if is_first_format else ["cutoff", "label", "unseen"]
        pairs = _numbered(reader, f"{prefix}pairs", part, columns)
        pairs = pairs[np.lexsort(pairs.T)]
        events = (
            np.zeros((0, 4), np.int64) if is_first_format else _numbered(reader, f"{prefix}history", part, ["time"])
        )
        events = events[np.lexsort(events.T)]
        return Pairs(pairs[:, :4], pairs[:, 4:5] > 0, None, Links(events[:, :3], events[:, 3]), pairs[:, 5] > 0)

    @property
    def is_timed(self) -> bool:
        return self.graph.manifest.target.link_timing is not None

    @property
    def is_chosen_by_pairs(self) -> bool:
        return self.headline_metric in OF_PAIRS

    @property
    def is_chosen_by_two_hops(self) -> bool:
        return self.is_chosen_by_pairs and self.graph.manifest.target.negatives == "two_hop"

    def fold(self, index: int, seed: int) -> tuple[Examples, Examples]:
        """Other links could only be held out by making the graph again, so the folds differ in their seeds alone."""
        return self.train, self.valid

    def head(self, settings: Any) -> "Head":
        from hinctl.tasks.link_objective import LinkHead  # This imports torch.

        return LinkHead(self, settings)

    def objective(self, network: Any, train: Examples, valid: Examples) -> "Objective":
        from hinctl.tasks.link_objective import LinkObjective

        return LinkObjective(self, network, train)

    @cached_property
    def validator(self) -> LinkEvaluator:
        if self.is_timed:
            parts = self._at_cutoffs(self.valid, self._events())
        else:
            parts = [(History.of_graph(self.graph), self.valid)]
        for history, _ in parts:
            history.is_validation = True
        return LinkEvaluator(self.graph, parts, self.train)

    @property
    def history(self) -> History:
        """What is known when validation begins."""
        return self.validator.windows[0].history.fitted

    @cached_property
    def earlier_histories(self) -> list[History]:
        """With time: what was known one horizon before validation, two before it, and so on."""
        last = self.history
        assert last.events is not None
        cutoffs = (last.cutoff - last.horizon * steps for steps in range(1, EARLIER_HISTORIES + 1))
        # With less of the past than that, the signals are not like those of later times.
        earliest = np.quantile(last.events.times, 1 / 3)
        return [History.at(last.database, last.events, cutoff) for cutoff in cutoffs if cutoff > earliest]

    def testers(self, test: Pairs, refit: bool = False) -> dict[str, LinkEvaluator]:
        """For the test links of known sources, and of unseen ones. Links of earlier parts are no candidates.

        With `refit`, and always with time, the validation links are history too.
        """
        assert test.history is not None and test.unseen is not None
        if self.is_timed:
            parts = {"test": self._at_cutoffs(test, self._events(test))}
            unseen = test.take(test.unseen)
            parts["test_unseen"] = [(history, _at(unseen, history.cutoff)) for history, _ in parts["test"]]
        else:
            known = self.history.with_links(Links.among(self.valid), refits=True) if refit else self._without_valid()
            parts = {
                "test": [(known, test.take(~test.unseen))],
                "test_unseen": [(known.with_links(test.history, refits=False), test.take(test.unseen))],
            }
        testers = {name: LinkEvaluator(self.graph, of_part, self.known) for name, of_part in parts.items()}
        return {name: tester for name, tester in testers.items() if tester.windows}

    def deployed(self, test: Pairs) -> History:
        """All that a finished model knows. The test links are among it, unless a column chose them or it forecasts."""
        assert test.history is not None
        manifest = self.graph.manifest
        if manifest.format_version == 1:
            return self._without_valid()
        if self.is_timed:
            events = self._events(test) if manifest.target.is_split_drawn else self._events()
            return History.at(self.graph.database, events, int(events.times.max()))
        links = Links.among(self.valid)
        if manifest.target.is_split_drawn:
            links = links.joined(Links.among(test)).joined(test.history)
        return self.history.with_links(links, refits=True)

    def _without_valid(self) -> History:
        relations = range(len(self.graph.manifest.predicted))
        return self.history.without_candidates([known_links(self.graph, self.valid, index) for index in relations])

    def _events(self, *later: Pairs) -> Links:
        histories = [part.history for part in (self.train, self.valid, *later) if part.history is not None]
        return Links(np.vstack([one.rows for one in histories]), np.concatenate([one.times for one in histories]))

    def _at_cutoffs(self, part: Examples, events: Links) -> list[tuple[History, Examples]]:
        """Signals' tables are fitted at a part's first cut-off, as a deployed model's are once."""
        found: list[tuple[History, Examples]] = []
        for cutoff in np.unique(part.rows[:, CUTOFF_COLUMN]).tolist():
            earlier = found[0][0] if found else None
            found.append((History.at(self.graph.database, events, cutoff, earlier), _at(part, cutoff)))
        return found

    def loss(self, model: LinkModel, held_out: Examples) -> float:
        return 1 - self.validator.metric(model.rankings, self.headline_metric)

    def validation_loss(self, outputs: np.ndarray, forms: np.ndarray) -> float:
        towers = partial(tower_rankings, embeddings=by_type(self.graph, outputs), forms=forms)
        return self.validator.stopping_loss(towers, self.is_chosen_by_pairs)

    def calibrate(self, model: LinkModel) -> tuple[Calibration, Metrics]:
        return Calibration(scale=[1]), self.validator.metrics(model.rankings)

    def baseline_signals(self, name: str) -> list[Signal]:
        manifest = self.graph.manifest
        if name not in self.baseline_settings:
            goodness = partial(self.validator.metric, name=self.headline_metric)
            self.baseline_settings[name] = tuned_setting(manifest, name, goodness)
            chosen = baseline_signals(manifest, name, self.baseline_settings[name])
            # The tables of the other penalties are large.
            for signal in [one for one in self.history.tables if isinstance(one, EaseSignal) and name == "ease"]:
                if signal.flat and signal not in chosen:
                    del self.history.tables[signal]
        return baseline_signals(manifest, name, self.baseline_settings[name])

    def baseline(self, examples: Examples) -> Metrics:
        return self.validator.metrics(partial(ranked_by, self.baseline_signals(self.BASELINE)))

    def baseline_summary(self) -> dict[str, Any]:
        rivals = {
            name: {"metrics": {"valid": self.validator.metrics(partial(ranked_by, self.baseline_signals(name)))}}
            for name in baseline_names(self.graph.manifest)[1:]
        }
        return super().baseline_summary() | {"rivals": rivals, "settings": self.baseline_settings}

    def judge(self, model: LinkModel, test: Pairs, refit: bool) -> Evaluation:
        """On the validation and test links, beside every baseline."""
        evaluators = {"valid": self.validator} | self.testers(test, refit)
        measured = {part: evaluator.measured(model.rankings) for part, evaluator in evaluators.items()}
        rivals = {}
        for name in baseline_names(self.graph.manifest):
            rival = partial(ranked_by, self.baseline_signals(name))
            rivals[name] = {part: one.estimates(one.measured(rival)) for part, one in evaluators.items()}
        shown = "test" if "test" in evaluators else "valid"
        scores = np.concatenate([window.scores for window in measured[shown]])
        is_link = np.concatenate([window.is_link for window in measured[shown]])

        def counted(what: str) -> dict[str, int]:
            return {part: sum(len(getattr(window, what)) for window in one.windows) for part, one in evaluators.items()}

        return Evaluation(
            rows=counted("links"),
            sources=counted("sources"),
            negatives=counted("others"),
            estimates={part: evaluator.estimates(measured[part]) for part, evaluator in evaluators.items()},
            baseline=rivals.pop(self.BASELINE),
            rivals=rivals,
            confusion={"part": shown, **confusion.of_links(scores[is_link], scores[~is_link])},
        )

    def embeddings(self, model: Scorer) -> np.ndarray:
        return model.predict(self.graph, np.arange(self.graph.target_count))

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return outputs

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        return {"embedding": outputs}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        op.output("embedding", op("Gemm", states, *layer), np.float32, ["rows", len(layer[1])])


def _at(pairs: Examples, cutoff: int) -> Examples:
    return pairs.take(pairs.rows[:, CUTOFF_COLUMN] == cutoff)


def _numbered(reader: HinReader, table: str, part: str, columns: list[str]) -> np.ndarray:
    """Each row's relation, source and target, and then these columns."""
    selected = ", ".join(f"{column}::BIGINT" for column in ("source", "target", *columns))
    blocks = []
    for index, relation in enumerate(reader.manifest.predicted):
        stored = reader.table(
            f"SELECT {selected} FROM {table} WHERE part = '{part}' AND relation = {literal(relation.name)}"
        )
        sources, targets, *rest = (column.to_numpy() for column in stored.columns)
        ends = reader.numbers[relation.source][sources], reader.numbers[relation.target][targets]
        blocks.append(np.column_stack([np.full(len(stored), index), *ends, *rest]))
    return np.concatenate(blocks).astype(np.int64)
