import numpy as np
import pytest

from shortlist import jobs
from shortlist.models.config import BEST
from shortlist.models.training.checkpoints import recent_weights
from tests.browser import chromium, texts
from tests.helpers import MARKUP, random_events, write_csv

BROKEN_IMAGES = "return [...document.images].filter(image => !image.naturalWidth).length"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.parametrize(
    ("name", "weights", "mean"), [("job", "Sample weights", 1), ("dcrec_job", "Conformity weights", 0.5)]
)
def test_run_leaves_a_report_that_stands_alone(browser, request, name, weights, mean):
    job = request.getfixturevalue(name)
    evaluation = jobs.evaluate(job / "run")
    browser.get((job / "report.html").as_uri())
    assert texts(browser, "p")[0] == evaluation.verdict()
    assert texts(browser, "h2") == ["Data", "Metrics", "Slices", "Training", "Sample users"]
    low, high = evaluation.intervals["recall@50"]
    assert texts(browser, "#metrics td")[0].split("\n") == [
        f"{evaluation.metrics['recall@50']:.4f}",
        f"{low:.4f} to {high:.4f}",
    ]
    assert weights in texts(browser, "h3")
    assert texts(browser, "dt") == [f"Interest {number}" for number in range(3)] * (4 if name == "job" else 0)
    assert len(texts(browser, "dt + dd")) == len(texts(browser, "dt"))
    assert "shopper-" not in browser.page_source
    assert any("HSIC" in title for title in texts(browser, "h3")) == (name == "job")
    assert (len(texts(browser, "img")), browser.execute_script(BROKEN_IMAGES)) == (7, 0)
    assert not texts(browser, "script, link, [href], [src]:not([src^='data:'])")

    drawn = recent_weights(job / "run" / BEST)
    assert (drawn.mean(), drawn.std() > 0) == (pytest.approx(mean, abs=0.01), True)
    assert np.isfinite(drawn).all()


def test_titles_and_ids_that_hold_html_stay_text_and_dropped_rows_are_shown(browser, tmp_path):
    rows = [(user, f"{MARKUP}{item}", time) for user, item, time in random_events()]
    log = write_csv(tmp_path / "log.csv", [*rows, ("", "i1", 1_700_000_000)])
    titles = [(f"{MARKUP}i{item}", f"</li><script>{item}") for item in range(0, 30, 2)]
    jobs.prepare(log, tmp_path / "dataset", items=write_csv(tmp_path / "items.csv", titles, ["id", "title"]))
    jobs.train(tmp_path / "dataset", tmp_path / "run", model="neighbours")
    browser.get(jobs.report(tmp_path / "run").as_uri())

    assert {
        text.startswith(MARKUP) for text in texts(browser, "li") if not text.startswith("</li><script>")
    } == {True}
    assert any(text.startswith("</li><script>") for text in texts(browser, "li"))
    assert not texts(browser, "script, b, li img")
    assert "Dropped: no user\t1" in texts(browser, "#rows tr")
    assert "Its top 50" not in texts(browser, "#verdict")[0]
