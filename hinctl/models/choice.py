"""The default teacher: the best on validation rows of several selections, several models, and their blends."""

from dataclasses import dataclass, field

import torch

from hinctl.data.examples import Examples
from hinctl.errors import InputError
from hinctl.graph.selection import Selection
from hinctl.models.config import ModelConfig
from hinctl.models.ensemble import blended, ensemble_for
from hinctl.models.model import Model
from hinctl.models.registry import TEACHERS
from hinctl.models.ridge import Ridge
from hinctl.models.trees import Trees
from hinctl.progress import log
from hinctl.tasks import TASKS, LinkTask, Task
from hinctl.tasks.link_baselines import baseline_names

# Each of ridge's steps takes time in proportion to edges times classes, and trees' to rows times classes.
MAX_RIDGE_WORK = 2e8
MAX_TREE_CLASSES = 64
# Beyond this many edges a network takes minutes, so ridge says whether and where to train one.
MANY_EDGES = 200_000
# With fewer validation rows, a rival of the first candidate has to lower the loss by a fifth.
ROWS_TO_CHOOSE_BY = 50
GAIN_ON_FEW_ROWS = 0.2
# A blend has to lower the loss by this share over the root of the validation rows, or it may only have been lucky.
BLEND_GAIN = 0.15


def possible_models(kind: str) -> str:
    """All that the default teacher may turn out to have, and so all whose settings a user may give."""
    return ",".join(name for name in ("srgcn", "ridge", "trees", "ranker") if TEACHERS[name].supports(TASKS[kind]))


def default_models(task: Task) -> str:
    """Those that read the graph. Trees join them afterwards."""
    if isinstance(task, LinkTask):
        return "srgcn,ranker" if task.is_chosen_by_pairs else "ranker"
    work = _edges(task) * task.train.labels.shape[1]
    return "srgcn,ridge" if TEACHERS["ridge"].supports(type(task)) and work <= MAX_RIDGE_WORK else "srgcn"


def suits_trees(task: Task) -> bool:
    return Trees.supports(type(task)) and task.train.labels.shape[1] <= MAX_TREE_CLASSES


@dataclass
class Contest:
    """Trains models one by one on the same examples, and goes on without any that fails."""

    task: Task
    examples: tuple[Examples, Examples]
    seed: int
    device: torch.device
    title: str | None = None
    failures: list[Exception] = field(default_factory=list)
    _trained: dict[tuple[str, Selection], Model | None] = field(default_factory=dict)
    _losses: dict[Model, float] = field(default_factory=dict)

    def candidates(self, config: ModelConfig, selection: Selection) -> list[Model]:
        """The average of the members, and then each alone."""
        members = [model for name in config.members if (model := self.member(config.only(name), selection))]
        return [ensemble_for(self.task).averaging(members, self.examples[1]), *members] if len(members) > 1 else members

    def losses(self, config: ModelConfig, selection: Selection) -> dict[str, float]:
        """Of the whole and of each member, by name. Trees among others are blended in. Raises if a member fails."""
        trees_join = Trees.NAME in config.members and len(config.members) > 1
        models = self.candidates(config.without(Trees.NAME) if trees_join else config, selection)
        if self.failures:
            raise self.failures[0]
        losses = {model.name: self.loss(model) for model in models}
        if trees_join:
            # A selection may leave trees nothing to read.
            trees = self.member(config.only(Trees.NAME), selection)
            losses[config.name] = self.loss(self.with_trees(models[0], trees) if trees else models[0])
        return losses

    def member(self, config: ModelConfig, selection: Selection) -> Model | None:
        if (config.name, selection) not in self._trained:
            self._trained[config.name, selection] = self._fit(config, selection)
        return self._trained[config.name, selection]

    def _fit(self, config: ModelConfig, selection: Selection) -> Model | None:
        try:
            sized = config.sized(self.task, [selection], self.device)
            if (mode := sized.settings().get("mode", "full")) != "full" and self.title:
                log.info("%s trains in batches (mode=%s).", config.name, mode)
            model = sized.fit(self.task, selection, self.examples, self.seed, self.device, self.title and config.name)
            if not self.loss(model) < float("inf"):
                raise InputError("Its validation loss is not finite.")
        except Exception as error:  # Whatever one model does, the others go on.
            self.failures.append(error)
            if self.title:
                log.warning("%s failed, and is left out: %s", config.name, str(error).strip().partition("\n")[0])
            return None
        return model

    def loss(self, model: Model) -> float:
        if model not in self._losses:
            self._losses[model] = self.task.loss(model, self.examples[1])
        return self._losses[model]

    def best(self, models: list[Model]) -> Model:
        """The first stands, unless validation shows that another is better."""
        best = min(models, key=self.loss)
        gain = GAIN_ON_FEW_ROWS if len(self.examples[1]) < ROWS_TO_CHOOSE_BY else 0
        return best if self.loss(best) < (1 - gain) * self.loss(models[0]) else models[0]

    def with_trees(self, model: Model, trees: Model) -> Model:
        valid = self.examples[1]
        return self.best([model, blended(model, trees, valid, BLEND_GAIN / len(valid) ** 0.5)])


def best_teacher(contest: Contest, config: ModelConfig, selections: dict[str, Selection], chooses: bool) -> Model:
    """`config` may have trees, which are blended in. Unless it `chooses`, its other members are kept together."""
    graph_models = config.without(Trees.NAME)
    # The last selection has all that the others have.
    widest = list(selections.values())[-1]
    trees = contest.member(config.only(Trees.NAME), widest) if Trees.NAME in config.members else None
    losses = {Trees.NAME: contest.loss(trees)} if trees else {}
    names = {selection: f" on {name}" if len(selections) > 1 else "" for name, selection in selections.items()}
    entrants = list(selections.values())
    if chooses and Ridge.NAME in config.members and _edges(contest.task) > MANY_EDGES:
        graph_models, entrants = _shortlist(contest, graph_models, entrants, trees)
    finalists = []
    for selection in entrants:
        candidates = contest.candidates(graph_models, selection)
        losses |= {model.name + names[selection]: contest.loss(model) for model in candidates}
        if candidates:
            model = contest.best(candidates) if chooses else candidates[0]
            can_blend = isinstance(trees, Trees) and trees.is_in(selection)
            finalists.append(contest.with_trees(model, trees) if trees and can_blend else model)
    if isinstance(contest.task, LinkTask):
        configs = (ModelConfig.named(name, LinkTask.KIND) for name in baseline_names(contest.task.graph.manifest))
        baselines = [rival for one in configs if (rival := contest.member(one, widest))]
        losses |= {model.name: contest.loss(model) for model in baselines}
        finalists += baselines
    if not finalists and not trees:
        raise contest.failures[0]
    best = contest.best([*finalists, trees] if trees else finalists)
    if len(losses) > 1:
        log.info("Validation loss: %s.", "; ".join(f"{name} {loss:.4f}" for name, loss in losses.items()))
        log.info("The teacher is %s, with %.4f.", best.name, contest.loss(best))
    return best


def _shortlist(
    contest: Contest, config: ModelConfig, selections: list[Selection], trees: Model | None
) -> tuple[ModelConfig, list[Selection]]:
    """The selection on which ridge does best; and ridge alone, if it adds nothing to the trees."""
    ridges = [model for selection in selections if (model := contest.member(config.only(Ridge.NAME), selection))]
    if not ridges:
        return config, selections
    best = contest.best(ridges)
    is_outdone = trees is not None and contest.with_trees(best, trees) is trees
    return config.only(Ridge.NAME) if is_outdone else config, [best.selection]


def _edges(task: Task) -> int:
    return sum(cells.size for cells in task.graph.database.cells.values())
