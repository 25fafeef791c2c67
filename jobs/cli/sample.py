"""The sample lists that `run` ends with."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from shortlist.core.dataset import Dataset
from shortlist.serving.answers import MAX_IDS, Answer, ExplainedAnswer, Request, answer, bought_together
from shortlist.serving.release import Release, load_release

from .terminal import printable

_HISTORY, _CANDIDATES, _SHOWN, _FEW = 8, 30, 12, 3
_SHOP_RULES = {"filter": {"stores": "north", "price": {"lt": 50}}, "max_per": {"brand": 1}}
"""On the columns of the simulated shop's item file."""


def show_sample(dataset: Dataset, releases: Path) -> None:
    """One test user's latest items, and what the release offers them."""
    known = dataset.cases("test", users=1_000).histories.known()
    typical = np.abs(known.lengths - _HISTORY).argmin(axis=0, keepdims=True)
    history = dataset.full_vocabulary.item_ids.take(known.take(typical).last(_HISTORY).values).to_pylist()
    release = load_release(releases)
    print("\nA sample user's history, oldest first")
    print(*(f"  {_described(release, item_id)}" for item_id in history), sep="\n")
    _show_by_interest(release, history)

    vocabulary = release.vocabulary
    if 0 < len(new := vocabulary.texts[vocabulary.trained : -1]) <= MAX_IDS:
        best = answer(release, Request(history=history, n=_FEW, allow=new.tolist()))
        _show_list(release, f"The best for them of the {len(new):,} new items, which have no events", best)
    if dataset.manifest.simulated and history:
        ruled = answer(release, Request.from_user(history=history, n=_FEW, **_SHOP_RULES))
        _show_list(release, f"Their first under the rules {json.dumps(_SHOP_RULES)}", ruled)
        _show_list(
            release, "Bought together with their latest item", bought_together(release, history[-1], _FEW)
        )


def _show_by_interest(release: Release, history: list[str]) -> None:
    reply = answer(release, Request(history=history, n=_CANDIDATES, explain=True))
    assert isinstance(reply, ExplainedAnswer)
    groups, behind = defaultdict(list), {}
    for rank, item in enumerate(reply.items, 1):
        group = f"source '{item.source}'"
        if len(reply.interests) > 1 and item.interest is not None:
            group = f"interest {item.interest}"
            behind[group] = [
                f"    from {_described(release, each)}" for each in reply.interests[item.interest]
            ]
        groups[group].append(f"    {rank:>3}. {_described(release, item.id)}")
    print(f"\nTheir top {_CANDIDATES} candidates, the first of each group")
    for group, lines in groups.items():
        shown = lines[: _SHOWN // len(groups) or 1]
        print(f"  {group} ({len(lines)})", *behind.get(group, []), *shown, sep="\n")


def _show_list(release: Release, heading: str, reply: Answer | None) -> None:
    if reply and reply.items:
        print(f"\n{heading}", *(f"  {_described(release, item.id)}" for item in reply.items), sep="\n")


def _described(release: Release, item_id: str) -> str:
    [index] = release.vocabulary.lookup([item_id])
    title, category = (release.vocabulary.table[name][index].as_py() for name in ("title", "category"))
    mark = " (new)" * (index >= release.vocabulary.trained)
    return printable((title or f"item {item_id}") + (f" [{category}]" if category else "") + mark)
