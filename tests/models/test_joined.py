"""The joined model: what it scores, how its parts train, and its way from a log to a release."""

import numpy as np
import pytest

from shortlist import jobs
from shortlist.core.histories import Histories
from shortlist.evaluation.blend_search import Tuner
from shortlist.evaluation.metrics import measure
from shortlist.jobs.cli.display import show_outcome
from shortlist.jobs.workflow.run_artefact import Run
from shortlist.jobs.workflow.settings import resolve_config
from shortlist.models import DESMIL, DCRec, Joined
from shortlist.models.config import TrainConfig
from shortlist.models.joined.config import START_WEIGHT
from shortlist.models.model_config import LogSize
from shortlist.serving.answers import Request, answer
from shortlist.serving.release import load_release
from tests.helpers import TINY_JOINED, best_weights
from tests.models.test_saved_model import FULL, PADDED, in_cpp_runtime

SEQUENCES = np.random.default_rng(0).integers(30, size=(40, 7))
SMALL = {"dim": 8, "history": 5, "batch_size": 20, "layers": 1, "precision": "float32"}


@pytest.fixture(scope="module")
def outcome(shop, tmp_path_factory):
    settings = TINY_JOINED | {"max_steps": 400}
    return jobs.run(shop[0], out=tmp_path_factory.mktemp("joined"), items=shop[1], settings=settings)


@pytest.fixture(scope="module")
def folder(outcome):
    return outcome.release.parents[1]


def test_it_scores_the_weighted_sum_of_both_parts_as_they_train_alone():
    shared = SMALL | {"learning_rate": 0.01, "seed": 3}
    joined = Joined(30, **shared, desmil_weight=0.25, desmil_dim=6, desmil_history=3)
    dcrec = DCRec(30, **shared, graph_views=False)
    sizes = {"dim": 6, "history": 3, "batch_size": 20, "negatives": 16}
    desmil = DESMIL(30, **sizes, learning_rate=0.01, seed=3, precision="float32")
    for model in (joined, dcrec, desmil):
        model.compile(optimizer="adam", run_eagerly=True)
        model.fit(SEQUENCES, steps_per_epoch=3, verbose=0)
    expected = 0.75 * dcrec.scores(SEQUENCES) + 0.25 * desmil.scores(SEQUENCES)
    np.testing.assert_allclose(joined.scores(SEQUENCES), expected, atol=1e-4)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_part_has_the_settings_that_it_has_alone(preset):
    joined, dcrec, desmil = (
        TrainConfig(model=name, preset=preset).model_settings().sized_for(LogSize(items=10_000))
        for name in ("joined", "sasrec" if preset == "default" else "dcrec", "desmil")
    )
    assert joined.dcrec == dcrec
    # One optimiser moves both parts' dense weights.
    assert joined.desmil == desmil.model_copy(update={"learning_rate": dcrec.learning_rate})


def test_a_shared_name_sets_the_transformer_and_a_baseline_takes_the_same_file():
    settings = {"dim": 256, "temperature": 0.05, "interests": 2, "desmil_temperature": 0.3}
    joined = resolve_config("joined", None, None, settings, None).model_settings().sized_for(LogSize(items=9))
    assert (joined.dcrec.dim, joined.dcrec.temperature) == (256, 0.05)
    assert (joined.desmil.dim, joined.desmil.temperature, joined.desmil.interests) == (64, 0.3, 2)
    assert resolve_config("popular", None, None, settings, None).model == "popular"
    with pytest.raises(jobs.UserError, match="desmil_history cannot be more than history"):
        resolve_config("joined", None, None, {"desmil_history": 40}, None)


def test_the_run_is_reopened_with_the_chosen_weight_and_the_refit_keeps_it(folder):
    run, refit = Run.open(folder / "run"), Run.open(folder / "final/run")
    assert run.manifest.format_version == 2
    assert refit.manifest.desmil_weight == run.manifest.desmil_weight != START_WEIGHT
    cases = Tuner(run.catalogue, run.dataset).full_cases
    assert measure(run.retriever(), cases) == pytest.approx(run.manifest.validation)


def test_one_saved_model_and_one_table_serve_the_runs_lists(folder):
    run, release = Run.open(folder / "final/run"), load_release(folder / "releases")
    histories = np.array([run.vocabulary.lookup(row) for row in (PADDED[0], FULL)])
    found = in_cpp_runtime(folder / "releases/1", [PADDED[1], FULL])["interests"]
    assert np.shape(found) == (2, 3, 16 + 8 + 1)
    np.testing.assert_allclose(found, run.encoder(histories), atol=1e-4)

    served = [item.id for item in answer(release, Request(history=FULL)).items]
    expected = run.retriever().retrieve(Histories.from_lists([histories[1]]), 50).item_index[0]
    assert run.vocabulary.lookup(served) == expected.tolist()


def test_most_lists_draw_on_several_interests_and_the_demo_shows_what_is_behind_them(folder, outcome, capsys):
    run = Run.open(folder / "run")
    interests = run.retriever().retrieve(run.test_cases.with_history().histories, 50).interest
    assert np.mean([len(set(row)) > 1 for row in interests]) > 0.5

    show_outcome(outcome)
    history, groups = capsys.readouterr().out.split("oldest first\n")[1].split("Their top")
    groups = groups.split("  interest ")[1:]
    assert groups
    for group in groups:
        behind = [line.removeprefix("    from") for line in group.splitlines() if line.startswith("    from")]
        assert behind
        assert all(title in history for title in behind)


def test_a_warm_start_takes_over_both_parts_and_a_given_weight_stays(folder, tmp_path):
    settings = {"max_steps": 0, "desmil_weight": 0.0}
    assert (
        jobs.train(folder / "dataset", tmp_path, warm_start=folder / "run", settings=settings).desmil_weight
        == 0
    )
    before, after = best_weights(folder / "run"), best_weights(tmp_path)
    tables = {"encoder/embeddings", "desmil/encoder/embeddings", "desmil/embedding_optimizer/squares"}
    assert tables < before.keys()
    for name in tables | {name for name in before if "transformer" in name and "adam" not in name}:
        np.testing.assert_array_equal(after[name], before[name], err_msg=name)


def test_tune_tries_settings_of_both_parts(folder, tmp_path):
    settings = {key: value for key, value in TINY_JOINED.items() if key != "interests"} | {"max_steps": 0}
    tuned = jobs.tune(folder / "dataset", tmp_path, trials=2, settings=settings)
    assert tuned.trials == 2
    assert resolve_config(None, None, tuned.config, None, None).model == "joined"
    journal = (tmp_path / "trials.log").read_text()
    assert all(f'"{key}"' in journal for key in ("interests", "desmil_lookahead", "input_dropout"))
