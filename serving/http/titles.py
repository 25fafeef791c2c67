"""Finding items by title, for the page."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from shortlist.serving.release import Release

_BLOCK, _MOST_WORDS = 1 << 15, 8


@dataclass
class Item:
    id: str
    title: str | None
    category: str | None


@dataclass
class Matches:
    items: list[Item]
    release: int


def search_titles(release: Release, text: str, n: int) -> Matches:
    """The most frequent unblocked items whose title or id contains the words of `text`, ignoring case.

    Only the 8 longest words are used.
    """
    table, found = release.vocabulary.table.select(["item_id", "title", "category"]), list[int]()
    words = sorted(set(text.split()), key=lambda word: (-len(word), word))[:_MOST_WORDS]
    for start in range(0, len(table), _BLOCK):
        block = table.slice(start, _BLOCK)
        texts = pc.binary_join_element_wise(block["item_id"], block["title"].fill_null(""), " ")
        rows = np.flatnonzero(release.allowed.mask[start : start + _BLOCK])
        for word in words:
            rows = rows[np.asarray(pc.match_substring(texts.take(rows), word, ignore_case=True), bool)]
        found += (start + rows[: n - len(found)]).tolist()
        if len(found) == n:
            break
    return Matches(
        [Item(*row.values()) for row in table.take(np.array(found, int)).to_pylist()], release.number
    )
