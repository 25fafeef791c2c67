"""The `shortlist` command: a thin layer over the functions of `shortlist.jobs`."""

import sys
from typing import Annotated, Any

import typer
from pydantic_core import to_json
from typer import Argument, Option

from shortlist import jobs
from shortlist.core.errors import UserError, in_one_line
from shortlist.jobs.commands.serve import TOKEN, default_workers
from shortlist.jobs.workflow.job_folder import KEEP_RELEASES
from shortlist.jobs.workflow.settings import parse_assignments
from shortlist.serving.index.choice import RECALL_TARGET
from shortlist.serving.rules.fields import Rules, rules_from_json

from . import display
from .logs import log_to_stderr
from .options import Text, preparing, reading, taking, training

MISTAKE, REFUSED = 2, 3

app = typer.Typer(
    help="From an interaction log to a top-N candidate service.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DatasetPath = Annotated[str, Argument(metavar="DATASET", help="A folder or URL written by 'prepare'.")]
Run = Annotated[str, Argument(metavar="RUN", help="A folder written by 'train'.")]
Releases = Annotated[str, Argument(metavar="RELEASES", help="A folder of numbered releases.")]
EVENTS = "CSV, Parquet or JSON Lines files, by path, folder or glob."

WarmStart = Annotated[Text, Option(help="A run to continue from, with its settings.")]

KeepSeen = Annotated[
    bool | None,
    Option(
        "--keep-seen/--drop-seen",
        help="Whether items in the history may be listed. By default, as validated.",
    ),
]
NoBlend = Annotated[bool, Option("--no-blend", help="Rank by the model alone.")]
Negatives = Annotated[
    str, Option(help="all, or pop100 to rank each target among 100 popular items, as DCRec's paper does.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Blocklist = Annotated[Text, Option(help="A file of item ids never to list, one a line.")]
RecallTarget = Annotated[
    float, Option(help="The share of exact search's results that the index must keep; 1 for exact search.")
]


def _arguments(context: typer.Context) -> dict[str, Any]:
    """The command's parameters, as the function of the same name takes them."""
    arguments = {name: value for name, value in context.params.items() if name != "json"}
    if "settings" in arguments:
        arguments["settings"] = parse_assignments(arguments["settings"] or [])
    if "max_per" in arguments:
        arguments |= rules_from_json({name: arguments[name] for name in Rules.model_fields})
    for name in ("blend", "refit", "auth"):
        if f"no_{name}" in arguments:
            arguments[name] = not arguments.pop(f"no_{name}")
    if "events" in arguments:
        arguments |= {"events": arguments["events"] or [], "beam_options": context.obj}
    elif context.obj:
        raise UserError(f"'{context.info_name}' runs no Beam pipeline; remove what follows '--'.")
    return arguments


@app.command()
@taking(reading, preparing, training)
def run(
    context: typer.Context,
    out: Annotated[str, Option(help="The folder for the dataset, the runs and the releases.")],
    events: Annotated[list[str] | None, Argument(help=f"{EVENTS} With none, a simulated shop.")] = None,
    no_refit: Annotated[
        bool, Option("--no-refit", help="Export the held-out fit, not a refit on all events.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Train from nothing, not from the live release.")] = False,
    force: Annotated[bool, Option("--force", help="Publish even if the gate refuses.")] = False,
    keep_releases: Annotated[int, Option(help="Prune all but this many of the newest.")] = KEEP_RELEASES,
    json: Json = False,
    warm_start: WarmStart = None,
    recall_target: RecallTarget = RECALL_TARGET,
    **shared: Any,
) -> None:
    """Prepare, train, evaluate, refit and export. Beam's options follow '--'.

    In a folder that has a release, it continues from that, and exits with status 3 if the gate refuses.
    """
    outcome = jobs.run(**_arguments(context))
    if json:
        print(outcome.model_dump_json(exclude={"evaluation": {"slices", "baseline_figures", "gains"}}))
    else:
        display.show_outcome(outcome)
    if outcome.status == "refused":
        raise typer.Exit(REFUSED)


@app.command()
@taking(reading, preparing)
def prepare(
    context: typer.Context,
    events: Annotated[list[str], Argument(help=EVENTS)],
    out: Annotated[str, Option(help="The dataset's folder or URL.")],
    **shared: Any,
) -> None:
    """Turn a log into TFRecords, held-out cases and item graphs. Beam's options follow '--'."""
    jobs.prepare(**_arguments(context))


@app.command()
@taking(training)
def train(
    context: typer.Context,
    dataset: DatasetPath,
    out: Annotated[str, Option(help="The run's folder. An interrupted run there is resumed.")],
    warm_start: WarmStart = None,
    **shared: Any,
) -> None:
    """Train a model, and choose its blend on validation data."""
    jobs.train(**_arguments(context))


@app.command()
def evaluate(
    context: typer.Context,
    run: Run,
    json: Json = False,
    keep_seen: KeepSeen = None,
    no_blend: NoBlend = False,
    negatives: Negatives = "all",
) -> None:
    """Score a run on its test part, beside the counting baselines."""
    evaluation = jobs.evaluate(**_arguments(context))
    if json:
        print(evaluation.model_dump_json())
    else:
        display.show_evaluation(evaluation)
        display.show_slices(evaluation)


@app.command()
def compare(
    context: typer.Context,
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Runs of one dataset.")],
    json: Json = False,
    keep_seen: KeepSeen = None,
    no_blend: NoBlend = False,
    negatives: Negatives = "all",
) -> None:
    """Score runs side by side, with paired intervals for their differences from the first."""
    comparison = jobs.compare(**_arguments(context))
    if json:
        print(comparison.model_dump_json())
    else:
        display.show_comparison(comparison)


@app.command()
def report(
    context: typer.Context,
    run: Run,
    out: Annotated[Text, Option(help="An .html file. By default, report.html in the run's folder.")] = None,
) -> None:
    """Write a run's verdict, metrics, slices, curves and samples as one HTML file."""
    print(jobs.report(**_arguments(context)))


@app.command()
@taking(training)
def tune(
    context: typer.Context,
    dataset: DatasetPath,
    out: Annotated[str, Option(help="The study's folder. A study there is resumed.")],
    minutes: Annotated[float, Option(help="The time for this call.")] = 30,
    trials: Annotated[int | None, Option(help="Stop once the study has this many trials.")] = None,
    **shared: Any,
) -> None:
    """Search for better settings on validation data, and write a config for 'train'."""
    tuned = jobs.tune(**_arguments(context))
    recalls = f"{tuned.best['recall@50']:.4f}, against {tuned.first['recall@50']:.4f} at the start"
    print(f"The best of {tuned.trials} trials has a validation recall@50 of {recalls}", file=sys.stderr)
    print(tuned.config)


@app.command()
def export(
    context: typer.Context,
    run: Run,
    out: Annotated[str, Option(help="The folder of releases.")],
    allow_held_out: Annotated[
        bool, Option("--allow-held-out", help="Export a run that held events out.")
    ] = False,
    recall_target: RecallTarget = RECALL_TARGET,
) -> None:
    """Publish a run as the next release."""
    print(jobs.export(**_arguments(context)))


@app.command()
def update(
    context: typer.Context,
    releases: Releases,
    items: Annotated[str, Option(help="The whole catalogue. It is read as the release's item file was.")],
    item_col: Annotated[Text, Option(help="Its column of ids, if that has changed.")] = None,
    title_col: Annotated[Text, Option(help="Its column of titles, likewise.")] = None,
    category_col: Annotated[Text, Option(help="Its column of categories, likewise.")] = None,
    item_columns: Annotated[
        Text, Option(help="For a file with no header, such as item,title,category.")
    ] = None,
    encoding: Annotated[Text, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None,
    text_encoder: Annotated[
        Text, Option(help="The folder of the release's encoder, if it has moved.")
    ] = None,
    drop_items: Annotated[Text, Option(help="A file of ids that are not to be added, one a line.")] = None,
    force: Annotated[
        bool, Option("--force", help="Publish even if columns, or most items, have gone.")
    ] = False,
    keep_releases: Annotated[
        int, Option(help="Prune all but this many of the newest updates.")
    ] = KEEP_RELEASES,
) -> None:
    """Publish the live release again with new items and changed attributes. Nothing is trained."""
    print(jobs.update(**_arguments(context)))


@app.command()
@taking(reading)
def recommend(
    context: typer.Context,
    releases: Releases,
    events: Annotated[list[str], Option(help=f"The users' histories: {EVENTS}")],
    out: Annotated[str, Option(help="A .csv or .parquet file.")],
    n: Annotated[int, Option("-n", help="Candidates per user.")] = 50,
    keep_seen: KeepSeen = None,
    no_blend: NoBlend = False,
    blocklist: Blocklist = None,
    filter: Annotated[
        Text, Option(help="""JSON, such as '{"brand": ["a", "b"], "price": {"lte": 50}}'.""")
    ] = None,
    boost: Annotated[Text, Option(help="""JSON, such as '[{"filter": {"brand": "a"}, "by": 1}]'.""")] = None,
    max_per: Annotated[Text, Option(help="""JSON, such as '{"brand": 2}'.""")] = None,
    **shared: Any,
) -> None:
    """Write candidates for every user in a log."""
    jobs.recommend(**_arguments(context))


@app.command()
def serve(
    context: typer.Context,
    releases: Releases,
    host: Annotated[str, Option(help=f"Beyond loopback, it needs a bearer token in {TOKEN}.")] = "127.0.0.1",
    port: int = 8000,
    workers: Annotated[int, Option(help="Processes. By default one per core, up to 4.")] = default_workers(),
    tf_serving: Annotated[
        Text,
        Option(metavar="ADDRESS", help="Get vectors from TF Serving's REST port, such as localhost:8501."),
    ] = None,
    deadline: Annotated[float, Option(help="Seconds to wait for TF Serving.")] = 1.0,
    blocklist: Blocklist = None,
    queue: Annotated[int, Option(help="Requests that a worker holds before it answers 503.")] = 512,
    no_auth: Annotated[bool, Option("--no-auth", help="Ask for no token, wherever it listens.")] = False,
) -> None:
    """Answer requests from the live release, and take up new ones as they appear."""
    jobs.serve(**_arguments(context))


@app.command()
def releases(
    context: typer.Context,
    releases: Releases,
    rollback: Annotated[
        bool, Option("--rollback", help="Publish the release before the live one again.")
    ] = False,
    to: Annotated[int | None, Option(help="Roll back to this release.")] = None,
    json: Json = False,
) -> None:
    """Verify and list the releases, or roll back."""
    listed = jobs.releases(**_arguments(context))
    if json:
        print(to_json(listed).decode())
    else:
        display.show_releases(listed)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    own = arguments.index("--") if "--" in arguments else len(arguments)
    log_to_stderr()
    try:
        app(arguments[:own], prog_name="shortlist", obj=arguments[own + 1 :])
    except (UserError, OSError, MemoryError) as error:
        print(f"Error: {in_one_line(error)}", file=sys.stderr)
        sys.exit(MISTAKE)
