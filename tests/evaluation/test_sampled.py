import numpy as np

from shortlist import jobs
from shortlist.core.dataset import Cases
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.evaluation.sampled import pop100


def test_negatives_are_drawn_by_the_last_two_events_and_each_is_listed_once():
    users = 4_000
    # Item 0 is never among the last two. Item 1 is half of them, and item 2 a two-hundredth.
    targets = [[2 if user < 40 else -1 if user < 80 else 3 + user] for user in range(users)]
    cases = Cases(np.arange(users), Histories.from_lists([[0, 1]] * users), Ragged.from_lists(targets))
    lists = Ragged.from_padded(pop100(cases, users + 3)).tolist()
    for listed, [target] in zip(lists, targets, strict=True):
        assert len(listed) == len(set(listed))
        assert 1 in listed
        assert 0 not in listed
        assert (target in listed) == (target >= 0)
    assert abs(np.mean([2 in listed for listed in lists[40:]]) - (1 - 0.995**100)) < 0.03


def test_fewer_rivals_never_lower_a_hit_rate(job):
    among_all, sampled = (jobs.evaluate(job / "run", negatives=name) for name in ("all", "pop100"))
    assert sampled.protocol.negatives == "pop100"
    assert sampled.metrics["hr@10"] > among_all.metrics["hr@10"]
    assert all(value >= among_all.metrics[name] for name, value in sampled.metrics.items())
