"""Attributing a history's items to its interests, to explain what each interest stands for."""

import numpy as np

from shortlist.core.histories import Histories

from .retriever import Retriever


def items_by_interest(retriever: Retriever, histories: Histories, window: int) -> list[list[list[int]]]:
    """For each history and each of its interests, the item indices attributed to it, oldest first.

    An item goes to the interest that scores it highest, which is also how a candidate gets its interest.
    An interest that wins none gets the one that it comes closest to winning. This needs only the queries, so
    it serves every model. A history has no interests if no item of it is known, or if there is no model.

    Args:
        retriever: Has the model.
        histories: Unknown items (-1) are ignored.
        window: How many of the latest items the encoder reads.
    """
    histories, found = histories.known().last(window), list[list[list[int]]]()
    for history, interests in zip(histories.tolist(), retriever.interests(histories), strict=True):
        if not (history and retriever.model):
            found.append([])
            continue
        items = np.array(list(dict.fromkeys(history)))
        scores = interests @ retriever.model.item_vectors[items].T
        behind = scores.argmax(axis=0) == np.arange(len(scores))[:, None]
        behind[np.arange(len(scores)), (scores - scores.max(axis=0)).argmax(axis=1)] = True
        found.append([items[row].tolist() for row in behind])
    return found
