"""DCRec's equations in plain float64 NumPy: dense graphs, and one prefix at a time."""

from itertools import pairwise

import numpy as np
from scipy.special import erf, expit

from tests.models.oracles import softmax, unit


def layer_norm(weights, name, values):
    standard = (values - values.mean(-1, keepdims=True)) / np.sqrt(values.var(-1, keepdims=True) + 1e-9)
    return standard * weights[f"{name}/scale"] + weights[f"{name}/shift"]


def cosine(first, second):
    return unit(first) @ unit(second) if first.any() and second.any() else 0.0


def last_state(weights, history, config):
    """Eq. 1 to 4."""
    states, places = weights["embeddings"][history], np.arange(len(history))
    if config.positions_from == "oldest":
        states = states + weights["transformer/positions"][places]
    states = inputs = layer_norm(weights, "input_norm", states)
    for block in (f"block_{number}" for number in range(config.layers)):
        own = {key.split("/")[1]: value for key, value in weights.items() if key.startswith(f"{block}/")}
        for part, layer in (("attention", attention), ("network", network)):
            if config.norm_first:
                states = states + layer(own, layer_norm(weights, f"{block}_{part}_norm", states), config)
            else:
                states = layer_norm(weights, f"{block}_{part}_norm", states + layer(own, states, config))
    state = (layer_norm(weights, "output_norm", states) if config.norm_first else states)[-1]
    if not config.profile:
        return state
    profile = np.exp(weights["transformer/profile_logits"][places[::-1]]) @ inputs
    return np.sqrt(config.dim) * (unit(state) + config.profile * unit(profile))


def attention(own, inputs, config):
    rows = []
    for place in range(len(inputs)):
        heads = []
        for head, columns in enumerate(np.split(np.arange(config.dim), config.heads)):
            query, key, value = (
                inputs[: place + 1] @ own[name][:, columns] for name in ("w_query", "w_key", "w_value")
            )
            logits = key @ query[-1] / np.sqrt(len(columns))
            if config.positions_from == "newest":
                logits += own["by_distance"][head, : place + 1][::-1]
            heads.append(softmax(logits) @ value)
        rows.append(np.concatenate(heads))
    return np.array(rows) @ own["w_out"]


def network(own, inputs, _):
    hidden = inputs @ own["w1"] + own["b1"]
    return hidden * (1 + erf(hidden / np.sqrt(2))) / 2 @ own["w2"] + own["b2"]


def transition_counts(sequences, items):
    """Eq. 5, without loops."""
    counts = np.zeros((items, items))
    for first, second in (pair for sequence in sequences for pair in pairwise(sequence)):
        counts[first, second] += first != second
    return counts + counts.T


def co_counts(sequences, items):
    held = np.array([np.isin(np.arange(items), sequence) for sequence in sequences], float)
    return held.T @ held * (1 - np.eye(items))


def top_k_mask(sequences, items, k):
    counts = co_counts(sequences, items)
    users = np.array([sum(item in sequence for sequence in sequences) for item in range(items)])
    cosines = (counts / np.sqrt(users)).astype(np.float32)
    return np.argsort(np.argsort(-cosines, kind="stable")) < k


def propagator(counts, own=0):
    """Eq. 6's matrix, with loops. Taking a user's counts out leaves the degrees as they are."""
    looped = counts + np.eye(len(counts))
    scale = np.diag(looped.sum(1) ** -0.5)
    return scale @ (looped - own) @ scale


def propagated(embeddings, matrix):
    return embeddings + np.mean([embeddings, matrix @ embeddings, matrix @ matrix @ embeddings], axis=0)


def normalised_conformity(conformity, has_past, mean):
    """Eq. 7."""
    weights, squashed = np.full(len(conformity), 0.5), expit(conformity[has_past])
    if np.ptp(squashed) == 0:
        weights[has_past] = mean
    else:
        scaled = (squashed - squashed.min()) / np.ptp(squashed)
        weights[has_past] = mean / scaled.mean() * scaled
    return weights


def divergence(weights, drawn):
    """Eq. 8."""
    wanted, found = (np.maximum(np.sort(values), 1e-3) for values in (drawn, weights))
    wanted, found = wanted / wanted.sum(), found / found.sum()
    return (wanted * np.log(wanted / found)).sum()


def info_nce(anchors, views, items, temperature):
    """The logarithm in eq. 9 and 10, negated, with the batch's other items as negatives."""
    losses = []
    for anchor, view, item in zip(anchors, views, items, strict=True):
        rivals = [view, *views[items != item]]
        losses.append(
            -np.log(softmax(np.array([cosine(anchor, rival) for rival in rivals]) / temperature)[0])
        )
    return np.array(losses)


def fused(weights, views):
    """Eq. 11."""
    return softmax(np.array([weights["fusion/a"] @ weights["fusion/w"] @ view for view in views])) @ views


def terms(weights, sequences, prefixes, negatives, expected_counts, normal, config):
    """Eq. 13 and its terms. A prefix is (user, start, end), and its target the item at `end`."""
    embeddings, items = weights["embeddings"], len(weights["embeddings"])
    transitions, mask = (
        transition_counts(sequences, items),
        top_k_mask(sequences, items, config.co_neighbours),
    )
    together = co_counts(sequences, items) * mask
    whole = propagated(embeddings, propagator(transitions))
    tables, conformity, last = layer_norm(weights, "transition_norm", whole), [], []
    h, x, z = [], [], []
    for user, start, end in prefixes:
        history, own = sequences[user][start:end], [sequences[user]]
        item, others = history[-1], propagator(transitions, transition_counts(own, items))
        without_own = layer_norm(weights, "transition_norm", propagated(embeddings, others)[item])
        outer = (others[item] * (np.arange(items) != item)) @ whole
        outer = layer_norm(weights, "transition_norm", outer) if outer.any() else outer
        inner = tables[history[-2:][0]]
        conformity.append(
            (cosine(tables[item], without_own) + cosine(inner, outer) + cosine(tables[item], outer)) / 3
        )
        by_co = propagated(
            embeddings, propagator(together, config.hide_own_edges * co_counts(own, items) * mask)
        )
        h.append(last_state(weights, history, config))
        x.append(without_own if config.hide_own_edges else tables[item])
        z.append(layer_norm(weights, "co_interaction_norm", by_co[item]))
        last.append(item)
    h, x, z, last = map(np.array, (h, x, z, last))

    found, omega, psi = {}, 0.5, 0.5
    if config.adaptive_weights and (config.transition_contrast or config.co_interaction_contrast):
        has_past = np.array([end - start > 1 for _, start, end in prefixes])
        omega = normalised_conformity(np.array(conformity), has_past, config.conformity_mean)
        psi = omega.max() - omega
        found["conformity_kl"] = divergence(omega, config.conformity_mean + 0.1 * normal)
    if config.transition_contrast:
        found["transition_contrast"] = np.mean(omega * info_nce(h, x, last, config.contrast_temperature))
    if config.co_interaction_contrast:
        found["co_interaction_contrast"] = np.mean(psi * info_nce(x, z, last, config.contrast_temperature))
    strengths = {"conformity_kl": config.conformity_strength}
    regularisers = sum(strengths.get(name, config.contrast_strength) * value for name, value in found.items())

    losses = []
    for (user, start, end), *views in zip(prefixes, h, x, z, strict=True):
        target, query = sequences[user][end], fused(weights, np.array(views))
        seen = sequences[user][start:end]
        excluded = [] if config.seen_negatives or target in seen else seen
        among = [target, *(item for item in negatives if item not in [target, *excluded])]
        logits = embeddings[among] @ query
        if config.temperature:
            logits = unit(embeddings[among]) @ unit(query) / config.temperature
        losses.append(
            -np.log(softmax(logits + weights["item_bias"][among, 0] - np.log(expected_counts[among]))[0])
        )
    return found | {"recommendation": np.mean(losses), "loss": np.mean(losses) + regularisers}
