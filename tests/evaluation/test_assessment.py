"""`evaluate`'s figures, against the same lists scored one case at a time."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest

from shortlist import jobs
from shortlist.jobs.workflow.run_artefact import Run


@pytest.fixture(scope="module")
def evaluation(job):
    return jobs.evaluate(job / "run")


@pytest.fixture(scope="module")
def scored(job):
    """The run, and for each case its user, history, targets, top 50 and days since training."""
    run = Run.open(job / "run")
    cases = run.test_cases.with_history()
    lists = run.retriever().retrieve(cases.histories, 50).item_index.tolist()
    days = (cases.time - run.dataset.manifest.trained_through) / 86_400e9
    return run, list(
        zip(cases.user_index, cases.histories.tolist(), cases.targets.tolist(), lists, days, strict=True)
    )


def by_user(pairs):
    values = defaultdict(list)
    for user, value in pairs:
        values[user].append(value)
    return np.mean([np.mean(own) for own in values.values()]), len(values)


def recall(cases, counts):
    """Over the targets for which `counts(target, history, days)` holds."""
    chosen = (
        (user, [target in listed for target in targets if counts(target, history, days)])
        for user, history, targets, listed, days in cases
    )
    return by_user((user, np.mean(hits)) for user, hits in chosen if hits)


def bounds(group):
    numbers = [int(word) for word in group.replace(",", "").split() if word.isdecimal()]
    return 0 if "under" in group else numbers[0], np.inf if "more" in group else numbers[-1] - (
        "under" in group
    )


def test_each_slice_is_the_recall_of_the_targets_that_its_label_names(evaluation, scored):
    run, cases = scored
    counts = np.append(run.dataset.full_vocabulary.counts, 0)
    rules = {
        "popularity": lambda low, high: lambda target, *_: low <= counts[target] <= high,
        "history": lambda low, high: lambda _, history, days: low <= len(history) <= high,
        "age": lambda low, high: lambda _, history, days: low < days <= high,
    }
    assert set(evaluation.slices) == {*rules, "items"}
    for kind, rule in rules.items():
        for group in evaluation.slices[kind]:
            expected = recall(cases, rule(*bounds(group.group)))
            assert (group.metrics["recall@50"].value, group.users) == pytest.approx(expected), group.group
    for group, has_events in zip(evaluation.slices["items"], (True, False), strict=True):
        expected = recall(cases, lambda target, *_, wanted=has_events: (counts[target] > 0) == wanted)
        assert (group.metrics["recall@50"].value, group.users) == pytest.approx(expected), group.group
    spans = (bounds(group.group) for group in evaluation.slices["popularity"])
    shares = [counts[(counts >= low) & (counts <= high)].sum() / counts.sum() for low, high in spans]
    np.testing.assert_allclose(shares, [0.2] * 5, atol=0.04)
    assert len(evaluation.slices["age"]) == 5


def test_the_list_metrics_and_the_ceiling_follow_their_definitions(evaluation, scored):
    run, cases = scored
    vocabulary, per_user = run.dataset.full_vocabulary, Counter(case[0] for case in cases)
    category, exposure = vocabulary.table["category"].to_pylist(), np.zeros(len(vocabulary))
    for user, _, _, listed, _ in cases:
        exposure[listed] += 1 / per_user[user]

    def mean_of(value):
        return by_user((user, value(targets, listed)) for user, _, targets, listed, _ in cases)[0]

    expected = {
        "coverage@50": np.mean(exposure > 0),
        "gini@50": np.abs(np.subtract.outer(exposure, exposure)).mean() / (2 * exposure.mean()),
        "popularity@50": mean_of(lambda _, listed: vocabulary.counts[listed].mean()),
        "diversity@50": mean_of(
            lambda _, listed: np.mean([category[a] != category[b] for a, b in combinations(listed, 2)])
        ),
        "ceiling": mean_of(lambda targets, _: np.mean(np.array(targets) >= 0)),
        "recall_repeats@50": recall(cases, lambda target, history, _: target >= 0 and target in history)[0],
        "recall_new@50": recall(cases, lambda target, history, _: target < 0 or target not in history)[0],
    }
    assert {name: evaluation.metrics[name] for name in expected} == pytest.approx(expected)
    for name, (low, high) in evaluation.intervals.items():
        assert low < evaluation.metrics[name] < high or evaluation.metrics[name] == high == 1


def test_without_an_item_file_the_targets_on_new_items_lower_the_ceiling(evaluation, scored, shop, tmp_path):
    run, cases = scored
    jobs.prepare(shop[0], tmp_path / "dataset")
    jobs.train(tmp_path / "dataset", tmp_path / "run", model="popular")
    found = jobs.evaluate(tmp_path / "run", baselines=False).figure("ceiling")
    trained = ((user, np.mean(np.array(targets) < len(run.vocabulary))) for user, _, targets, *_ in cases)
    assert found.value == pytest.approx(by_user(trained)[0])
    assert found.low < found.value < found.high < evaluation.metrics["ceiling"] == 1


def test_compare_pairs_each_run_with_the_first(job, evaluation, tmp_path):
    jobs.train(job / "dataset", tmp_path, model="popular")
    first, second, again = jobs.compare([tmp_path, job / "run", tmp_path]).runs
    assert (first.difference, first.metrics) == (None, evaluation.baselines["popular"])
    assert second.difference == evaluation.gains["popular"]
    assert second.difference.intervals["recall@50"][0] > 0
    assert set(again.difference.intervals.values()) == {(0, 0)}

    verdict = jobs.evaluate(tmp_path).verdict()
    assert verdict.startswith("popular is worse than the best other counting baseline, neighbours.")


@pytest.mark.parametrize(
    ("interval", "words"),
    [((0.01, 0.1), "is better"), ((-0.01, 0.1), "not clearly"), ((-0.1, -0.01), "is worse")],
)
def test_the_verdict_follows_the_paired_interval(evaluation, interval, words):
    gains = {
        name: gain.model_copy(update={"intervals": {"recall@50": interval}})
        for name, gain in evaluation.gains.items()
    }
    assert words in evaluation.model_copy(update={"gains": gains}).verdict()
    assert "too few" in evaluation.model_copy(update={"gains": gains, "users": 29}).verdict()
