"""The `shortlist` command: a thin layer over the functions of `shortlist.jobs`."""

import sys
from typing import Annotated, Any

import typer
from pydantic_core import to_json
from typer import Argument, Option

from .. import jobs
from ..core.environment import start_quickly
from ..core.errors import UserError, in_one_line
from ..serving.index_choice import RECALL_TARGET
from . import display
from .job_folder import KEEP_RELEASES
from .logs import log_to_stderr
from .service import TOKEN, default_workers
from .settings import parse_assignments

MISTAKE, REFUSED = 2, 3

app = typer.Typer(
    help="From an interaction log to a top-N candidate service.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Text = str | None
DatasetPath = Annotated[str, Argument(metavar="DATASET", help="A folder or URL written by 'prepare'.")]
Run = Annotated[str, Argument(metavar="RUN", help="A folder written by 'train'.")]
Releases = Annotated[str, Argument(metavar="RELEASES", help="A folder of numbered releases.")]
EVENTS = "CSV, Parquet or JSON Lines files, by path, folder or glob."

Format = Annotated[Text, Option(help="text, parquet, json or sequences. By default, as the name implies.")]
Separator = Annotated[Text, Option(help="Between cells, if not a comma, semicolon, tab, bar or '::'.")]
Columns = Annotated[Text, Option(help="For a file with no header, such as user,item,rating,time.")]
SessionCol = Annotated[Text, Option(help="The column that keys the rows which have no user.")]
TimeFormat = Annotated[Text, Option(help="As strptime takes it, such as '%d/%m/%Y %H:%M'.")]
NullValues = Annotated[Text, Option(help="Cells that stand for none, such as NA,NULL.")]
Where = Annotated[list[str] | None, Option(help="Keep rows such as 'Quantity>0'; may be repeated.")]
DropUsers = Annotated[Text, Option(help="A file of user ids to leave out, one a line.")]
DropItems = Annotated[Text, Option(help="A file of item ids to leave out, one a line.")]
ItemColumns = Annotated[Text, Option(help="For an item file with no header, such as item,title,category.")]
MinItemEvents = Annotated[int, Option(help="Drop the items with fewer events.")]
MinUserEvents = Annotated[int, Option(help="Then drop the users with fewer events.")]
UserCol = Annotated[Text, Option(help="The column of user ids, if its name is unusual.")]
ItemCol = Annotated[Text, Option(help="The column of item ids, if its name is unusual.")]
TimeCol = Annotated[Text, Option(help="The column of times, if its name is unusual; 'none' for row order.")]
TimeUnit = Annotated[Text, Option(help="s, ms, us or ns. By default, what the size of the numbers implies.")]
Items = Annotated[Text, Option(help="A file of item ids with titles, categories or both.")]
Split = Annotated[str, Option(help="auto, temporal, leave-one-out, users, ood or none.")]
Cutoff = Annotated[Text, Option(help="Hold out the events after this time, instead of the last tenth.")]
ValidUsers = Annotated[
    float, Option(help="For leave-one-out, the share of users who give a validation case.")
]
SplitSeed = Annotated[int, Option(help="Changes which users validate and test.")]
Shards = Annotated[int | None, Option(help="Partitions of the log. By default, one per 24 MB of text.")]

Model = Annotated[
    Text,
    Option(help="sasrec (the default), dcrec, desmil, comirec, two-tower, neighbours, popular or repeat."),
]
Preset = Annotated[Text, Option(help="default or paper.")]
Config = Annotated[Text, Option(help="A YAML or JSON file of training settings.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")]
Seed = Annotated[int | None, Option(help="Of the initial weights, batches and negatives. 0 by default.")]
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
    for name in ("blend", "refit", "auth"):
        if f"no_{name}" in arguments:
            arguments[name] = not arguments.pop(f"no_{name}")
    if "events" in arguments:
        arguments |= {"events": arguments["events"] or [], "beam_options": context.obj}
    elif context.obj:
        raise UserError(f"'{context.info_name}' runs no Beam pipeline; remove what follows '--'.")
    return arguments


@app.command()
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
    items: Items = None,
    item_columns: ItemColumns = None,
    format: Format = None,
    separator: Separator = None,
    columns: Columns = None,
    user_col: UserCol = None,
    session_col: SessionCol = None,
    item_col: ItemCol = None,
    time_col: TimeCol = None,
    time_unit: TimeUnit = None,
    time_format: TimeFormat = None,
    null_values: NullValues = None,
    where: Where = None,
    drop_users: DropUsers = None,
    drop_items: DropItems = None,
    min_item_events: MinItemEvents = 1,
    min_user_events: MinUserEvents = 1,
    split: Split = "auto",
    cutoff: Cutoff = None,
    valid_users: ValidUsers = 1.0,
    split_seed: SplitSeed = 0,
    shards: Shards = None,
    model: Model = None,
    preset: Preset = None,
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
    warm_start: WarmStart = None,
    recall_target: RecallTarget = RECALL_TARGET,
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
def prepare(
    context: typer.Context,
    events: Annotated[list[str], Argument(help=EVENTS)],
    out: Annotated[str, Option(help="The dataset's folder or URL.")],
    items: Items = None,
    item_columns: ItemColumns = None,
    format: Format = None,
    separator: Separator = None,
    columns: Columns = None,
    user_col: UserCol = None,
    session_col: SessionCol = None,
    item_col: ItemCol = None,
    time_col: TimeCol = None,
    time_unit: TimeUnit = None,
    time_format: TimeFormat = None,
    null_values: NullValues = None,
    where: Where = None,
    drop_users: DropUsers = None,
    drop_items: DropItems = None,
    min_item_events: MinItemEvents = 1,
    min_user_events: MinUserEvents = 1,
    split: Split = "auto",
    cutoff: Cutoff = None,
    valid_users: ValidUsers = 1.0,
    split_seed: SplitSeed = 0,
    shards: Shards = None,
) -> None:
    """Turn a log into TFRecords, held-out cases and item graphs. Beam's options follow '--'."""
    jobs.prepare(**_arguments(context))


@app.command()
def train(
    context: typer.Context,
    dataset: DatasetPath,
    out: Annotated[str, Option(help="The run's folder. An interrupted run there is resumed.")],
    model: Model = None,
    preset: Preset = None,
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
    warm_start: WarmStart = None,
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
def tune(
    context: typer.Context,
    dataset: DatasetPath,
    out: Annotated[str, Option(help="The study's folder. A study there is resumed.")],
    minutes: Annotated[float, Option(help="The time for this call.")] = 30,
    trials: Annotated[int | None, Option(help="Stop once the study has this many trials.")] = None,
    model: Model = None,
    preset: Preset = None,
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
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
def recommend(
    context: typer.Context,
    releases: Releases,
    events: Annotated[list[str], Option(help=f"The users' histories: {EVENTS}")],
    out: Annotated[str, Option(help="A .csv or .parquet file.")],
    n: Annotated[int, Option("-n", help="Candidates per user.")] = 50,
    keep_seen: KeepSeen = None,
    no_blend: NoBlend = False,
    blocklist: Blocklist = None,
    format: Format = None,
    separator: Separator = None,
    columns: Columns = None,
    user_col: UserCol = None,
    session_col: SessionCol = None,
    item_col: ItemCol = None,
    time_col: TimeCol = None,
    time_unit: TimeUnit = None,
    time_format: TimeFormat = None,
    null_values: NullValues = None,
    where: Where = None,
    drop_users: DropUsers = None,
    drop_items: DropItems = None,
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
    except (UserError, OSError) as error:
        print(f"Error: {in_one_line(error)}", file=sys.stderr)
        sys.exit(MISTAKE)


def start() -> None:
    """The installed command."""
    start_quickly()
    main()
