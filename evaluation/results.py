"""What `evaluate` and `compare` return, and the verdict in words."""

from shortlist.core.manifest import Record

from .assessment import Figures
from .bootstrap import FEWEST_USERS

HEADLINE = "recall@50"
SLICE_TITLES = {
    "popularity": "By the target's popularity in training",
    "history": "By the history's length",
    "items": "By whether the target had events in training",
    "shift": "By the share z of a user's events used as history",
    "age": "By time since the last training event",
}


class Protocol(Record):
    """How a run was tested."""

    split: str
    part: str = "test"
    negatives: str
    keep_seen: bool
    blend: bool
    simulated: bool
    may_have_seen_held_out: bool

    @property
    def notes(self) -> list[str]:
        notes = [f"{self.split} split", f"seen items {'kept' if self.keep_seen else 'dropped'}"]
        notes += ["among 100 popular negatives"] * (self.negatives == "pop100")
        notes += ["z = 0.5 overlaps validation"] * (self.split == "ood")
        notes += ["no blend"] * (not self.blend) + ["simulated data"] * self.simulated
        return notes + ["the warm start may have seen these events"] * self.may_have_seen_held_out


class ColdStart(Record):
    """Cases with no history, which get the popular items. They are left out of the main figures."""

    users: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


class Evaluation(Figures):
    """A run's test metrics, beside those of the counting baselines."""

    model: str
    protocol: Protocol
    users: int
    cases: int
    baselines: dict[str, dict[str, float]]
    baseline_figures: dict[str, Figures]
    gains: dict[str, Figures]
    """The run minus each baseline, with paired intervals."""
    no_history: ColdStart | None

    @property
    def headline(self) -> str:
        """The metric of the verdict: recall@50, unless a baseline already finds nearly all that can be found.

        That happens in a small catalogue, where only a shorter list can tell two models apart.
        """
        if self.protocol.negatives != "all":
            return "recall@10"
        best = {
            k: max(metrics[f"recall@{k}"] for metrics in self.baselines.values()) for k in (50, 20, 10, 5)
        }
        return f"recall@{next((k for k in best if best[k] <= 0.95 * self.metrics['ceiling']), 1)}"

    @property
    def slice_metric(self) -> str:
        return HEADLINE if self.headline == HEADLINE else "ndcg@10"

    @property
    def rival(self) -> str:
        """The best counting baseline, other than the run itself."""
        others = (name for name in self.baselines if name != self.model)
        return max(others, key=lambda name: self.baselines[name][self.headline])

    def verdict(self) -> str:
        """A few sentences on whether the run beats the best counting baseline."""
        if self.users < FEWEST_USERS:
            return f"There are too few test users ({self.users}) to tell whether {self.model} beats counting."
        metric, rival = self.headline, self.rival
        ours, theirs, gain = (
            self.metrics[metric],
            self.baselines[rival][metric],
            self.gains[rival].figure(metric),
        )
        standing = (
            "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly different from"
        )
        share = f" ({ours / theirs - 1:+.0%})" if theirs else ""
        among = " among sampled items" * (self.protocol.negatives != "all")
        other, k = "other " * (self.model in self.baselines), metric.split("@")[1]
        return (
            f"{self.model} is {standing} the best {other}counting baseline, {rival}. "
            f"Its top {k}{among} hold {ours:.1%} of what users chose next, against {theirs:.1%}. "
            f"The difference is {100 * gain.value:+.1f} points{share}, with a 95% interval of "
            f"{100 * gain.low:+.1f} to {100 * gain.high:+.1f} over {self.users:,} users."
        )


class Compared(Figures):
    """One run of a comparison."""

    run: str
    model: str
    protocol: Protocol
    difference: Figures | None
    """This run minus the first, with paired intervals."""


class Comparison(Record):
    users: int
    runs: list[Compared]
