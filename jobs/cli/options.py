"""The command-line options that several commands take. Each group is the signature of an empty function."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Annotated

from typer import Option

Text = str | None
Command = Callable[..., None]


def taking(*groups: Command) -> Callable[[Command], Command]:
    """Shows Typer the groups' options in place of a command's `**shared`."""

    def extended(command: Command) -> Command:
        parameters = [each for part in (command, *groups) for each in signature(part).parameters.values()]
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        command.__signature__ = Signature(named)  # type: ignore[attr-defined]
        return command

    return extended


def reading(
    format: Annotated[
        Text, Option(help="text, parquet, json or sequences. By default, as the name implies.")
    ] = None,
    separator: Annotated[
        Text, Option(help="Between cells, if not a comma, semicolon, tab, bar or '::'.")
    ] = None,
    columns: Annotated[Text, Option(help="For a file with no header, such as user,item,rating,time.")] = None,
    user_col: Annotated[Text, Option(help="The column of user ids, if its name is unusual.")] = None,
    session_col: Annotated[Text, Option(help="The column that keys the rows which have no user.")] = None,
    item_col: Annotated[Text, Option(help="The column of item ids, if its name is unusual.")] = None,
    time_col: Annotated[
        Text, Option(help="The column of times, if its name is unusual; 'none' for row order.")
    ] = None,
    time_unit: Annotated[
        Text, Option(help="s, ms, us or ns. By default, what the size of the numbers implies.")
    ] = None,
    time_format: Annotated[Text, Option(help="As strptime takes it, such as '%d/%m/%Y %H:%M'.")] = None,
    null_values: Annotated[Text, Option(help="Cells that stand for none, such as NA,NULL.")] = None,
    where: Annotated[
        list[str] | None, Option(help="Keep rows such as 'Quantity>0'; may be repeated.")
    ] = None,
    drop_users: Annotated[Text, Option(help="A file of user ids to leave out, one a line.")] = None,
    drop_items: Annotated[Text, Option(help="A file of item ids to leave out, one a line.")] = None,
) -> None:
    """The fields of `LogOptions`."""


def preparing(
    items: Annotated[Text, Option(help="A file of item ids with titles, categories or both.")] = None,
    item_columns: Annotated[
        Text, Option(help="For an item file with no header, such as item,title,category.")
    ] = None,
    min_item_events: Annotated[int, Option(help="Drop the items with fewer events.")] = 1,
    min_user_events: Annotated[int, Option(help="Then drop the users with fewer events.")] = 1,
    split: Annotated[str, Option(help="auto, temporal, leave-one-out, users, ood or none.")] = "auto",
    cutoff: Annotated[
        Text, Option(help="Hold out the events after this time, instead of the last tenth.")
    ] = None,
    valid_users: Annotated[
        float, Option(help="For leave-one-out, the share of users who give a validation case.")
    ] = 1.0,
    split_seed: Annotated[int, Option(help="Changes which users validate and test.")] = 0,
    shards: Annotated[
        int | None, Option(help="Partitions of the log. By default, one per 24 MB of text.")
    ] = None,
) -> None:
    """What `PrepareOptions` adds to those."""


def training(
    model: Annotated[
        Text,
        Option(
            help="sasrec (the default), dcrec, desmil, comirec, two-tower, neighbours, popular or repeat."
        ),
    ] = None,
    preset: Annotated[Text, Option(help="default or paper.")] = None,
    config: Annotated[Text, Option(help="A YAML or JSON file of training settings.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")
    ] = None,
    seed: Annotated[
        int | None, Option(help="Of the initial weights, batches and negatives. 0 by default.")
    ] = None,
) -> None:
    """What `resolve_config` takes."""
