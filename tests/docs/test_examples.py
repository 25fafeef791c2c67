"""Each code block of the manual runs as written, among files with the names that it uses.

Training is cut short, and the service takes any free port. On pages that are not about the model, a command
that names none gets a counting baseline, which has no step to compile.
"""

import gzip
import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

from shortlist import jobs
from shortlist.jobs.workflow import settings
from tests.docs.pages import PAGES, blocks
from tests.serving.servers import service

NOT_RUN_HERE = re.compile(
    r"^(make|source|pip|uv|export|tensorboard|tensorflow_model_server|[A-Z_]+=\S*) |docker"
    r"|--runner=|--tf-serving|python -m benchmarks"
)
"""Lines that install, or need another server. tests/pipelines and tests/serving start such servers."""
HAS_ITS_OWN_TEST = {"own-model.md"}
NOT_ABOUT_THE_MODEL = {"data", "erasure", "gpu", "nightly", "rules", "serving"}


def commands(block):
    lines = block.replace("\\\n", "").splitlines()
    words = [
        shlex.split(line.removesuffix("&"), comments=True) for line in lines if not NOT_RUN_HERE.search(line)
    ]
    serves = any(line[:2] == ["shortlist", "serve"] for line in words)
    return [line for line in words if line and (serves or line[0] != "curl")]


def examples(language, is_runnable=bool):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        if page.name not in HAS_ITS_OWN_TEST
        for number, block in enumerate(blocks(page, language), 1)
        if is_runnable(block)
    ]


@pytest.fixture(scope="module")
def inputs(shop, job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    events, products = (pq.read_table(path).to_pandas() for path in shop)
    (folder / "logs").mkdir()
    for name in ("events.csv", "recent.csv"):
        events.to_csv(folder / name, index=False)
    products.to_csv(folder / "products.csv", index=False)
    events.to_parquet(folder / "logs/all.parquet")
    (folder / "logs/2026-01.csv.gz").write_bytes(gzip.compress((folder / "events.csv").read_bytes()))

    names = {
        "user_id": "CustomerID",
        "item_id": "StockCode",
        "timestamp": "InvoiceDate",
        "title": "Description",
    }
    invoices = events.merge(products).rename(columns=names)
    invoices.assign(InvoiceNo=invoices.index // 4, Quantity=1).to_csv(folder / "invoices.csv.gz", index=False)
    ratings = (f"{user}::{item}::5::{time}\n" for user, item, time in events.itertuples(False))
    (folder / "ratings.dat").write_text("".join(ratings))
    (folder / "movies.dat").write_text(
        "".join("::".join(row) + "\n" for row in products.iloc[:, :3].itertuples(False))
    )
    (folder / "out-of-stock.txt").write_text("sku-1\n")
    (folder / "erase.csv").write_text("user_id\nshopper-7\n")
    jobs.train(job / "dataset", folder / "other-run", model="popular")
    return folder


@pytest.fixture
def workspace(block, inputs, job, tmp_path, monkeypatch, request):
    """The input files, and the artefacts that the block does not make for itself."""
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    run = "final/run" if "export run " in block else "run"
    for name, source in {"dataset": "dataset", "run": run, "releases": "releases"}.items():
        if name == "releases" or not re.search(rf"--out {name}\s", block):
            shutil.copytree(job / source, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    if request.node.callspec.id.rpartition("-")[0] in NOT_ABOUT_THE_MODEL:
        monkeypatch.setattr(settings, "DEFAULT_MODEL", "neighbours")
    chosen = settings.chosen_settings
    monkeypatch.setattr(settings, "chosen_settings", lambda *given: chosen(*given) | {"max_steps": 2})


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("block", examples("sh", commands))
def test_a_shell_example_succeeds(block, shortlist):
    with ExitStack() as servers:
        address = None
        for program, *arguments in commands(block):
            match program, arguments[0]:
                case "shortlist", "serve":
                    address = str(servers.enter_context(service(*arguments[1:])).base_url).rstrip("/")
                case "shortlist", command:
                    status, _, errors = shortlist(*arguments, *["--trials=1"] * (command == "tune"))
                    assert status == 0, errors
                case "curl", _:
                    arguments = [word.replace("localhost:8000", address) for word in arguments]
                    reply = subprocess.check_output(["curl", "--fail", "--noproxy", "*", *arguments])
                    assert json.loads(reply)["items"]
                case _:
                    pytest.fail(f"Add {program} to this test, or to NOT_RUN_HERE")


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("block", examples("python"))
def test_a_python_example_succeeds(block):
    exec(compile(block, "example", "exec"), {"__name__": "example"})
