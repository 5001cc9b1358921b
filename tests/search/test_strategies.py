import numpy as np
import pytest

from hinctl.graph.selection import Selection, vanilla
from hinctl.search.rungs import best_of, diverse_best
from hinctl.search.strategies import STRATEGIES, explore
from hinctl.tasks.folds import FOLDS


def explored(shop, strategy, budget=400):
    calls = []

    def scorer(selections):
        calls.extend(selections)
        return {selection: len({"word", "tag", "order"} ^ set(selection.nodes)) for selection in selections}

    return *explore(shop.manifest, strategy, scorer, budget, seed=0), calls


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_starts_at_vanilla_scores_each_candidate_once_and_keeps_its_budget(shop, strategy):
    scores, tried, calls = explored(shop, strategy, 61)
    assert calls[0] == vanilla(shop.manifest).live(shop.manifest)
    assert 20 < len(calls) == len(scores) <= tried == 61


@pytest.mark.parametrize("strategy", ["genetic", "greedy"])
def test_beats_random_on_a_smooth_score(shop, strategy):
    best = [np.mean(sorted(explored(shop, name)[0].values())[:20]) for name in (strategy, "random")]
    assert best[0] < best[1] - 0.5


def named(*nodes):
    return [Selection(tuple(types), (), 0) for types in nodes]


def test_near_copies_come_last():
    best, twin, other = named("abc", "abcd", "xyz")
    assert diverse_best({other: 3, twin: 2, best: 1}, 2) == [best, other]
    assert diverse_best({other: 3, twin: 2, best: 1}, 9) == [best, other, twin]


def test_a_tie_goes_to_the_smaller_but_never_past_vanilla():
    baseline, large, small = named("abc", "abcd", "a")
    assert best_of({baseline: 0.6, large: 0.5, small: 0.5005}, baseline) == small
    assert best_of({baseline: 0.6, large: 0.5, small: 0.51}, baseline) == large
    assert best_of({baseline: 0.5002, large: 0.5, small: 0.5005}, baseline) == baseline


def test_folds_start_with_the_users_split_cover_every_row_and_keep_groups_whole(build):
    rows = "".join(f"{row},g{row // 4},{row % 2}\n" for row in range(400))
    schema = "tables: {t: {key: id, columns: {g: category}}}\ntask: {predict: t.y, split: {group: g}}"
    task = build(schema, t="id,g,y\n" + rows).task()
    folds = [task.fold(index, seed=0) for index in range(FOLDS)]
    assert folds[0][1].rows.tolist() == task.valid.rows.tolist()
    assert len({row for _, held_out in folds for row in held_out.rows}) > 0.9 * len(task.known)
    for train, held_out in folds:
        assert sorted([*train.rows, *held_out.rows]) == task.known.rows.tolist()
        assert not set(train.groups) & set(held_out.groups)
