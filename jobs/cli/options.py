"""The command-line options that several commands take. Each group is the signature of an empty function."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Option

from shortlist.pipelines.options import LogOptions, PrepareOptions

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


def _options_of(fields: Mapping[str, FieldInfo]) -> Command:
    """A group with an option for each field. Pydantic checks the values, so Typer takes most as text."""

    def group() -> None: ...

    parameters = []
    for name, field in fields.items():
        kind: Any = field.annotation if field.annotation in (int, float, int | None) else Text
        default = field.default
        if isinstance(default, list):
            kind, default = list[str] | None, None
        annotation = Annotated[kind, Option(help=field.description)]
        parameters.append(
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
        )
    group.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return group


reading = _options_of(LogOptions.model_fields)
preparing = _options_of(
    {
        name: field
        for name, field in PrepareOptions.model_fields.items()
        if name not in LogOptions.model_fields
    }
)


def training(
    model: Annotated[
        Text,
        Option(
            help="joined (the default), sasrec, dcrec, desmil, comirec, two-tower, neighbours, popular "
            "or repeat; or your own class, as module:Class."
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
