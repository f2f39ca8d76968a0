"""Flags that several commands share, and the parsing of their values."""

import functools
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperGroup, TyperOption

from ondelet.errors import InputError

Data = Annotated[list[str], Argument(help="Directories of images, label tables, .npz files or named sets.")]
RunFolder = Annotated[Path, Argument(help="The directory of a trained run.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Skip = Annotated[bool, Option("--skip-unreadable", help="Leave out missing or unreadable images instead of stopping.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already at --out.")]
Options = Annotated[list[str] | None, Option(help="A network's option, such as width=0.5 or max_order=1.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the checkpoint at --out.")]
Device = Annotated[str, Option(help="Where networks run: auto, cpu or cuda.")]

# The fields of `DataOptions`, which cannot be imported here without PyTorch.
_DATA_FLAGS = {
    "images": (list[Path] | None, "DIR", "The directory of a table's images; or repeated, one per table in order."),
    "path_column": (str | None, "COLUMN", "The column that names the images: its header, or its number from 1."),
    "label_column": (str | None, "COLUMN", "The column of the labels, or one-hot columns separated by commas."),
    "group_column": (str | None, "COLUMN", "The column that identifies the part or patient, or none."),
    "split_column": (str | None, "COLUMN", "The column of train, val and test, or none."),
    "fold_column": (
        str | None,
        "COLUMN",
        "The column of the cross-validation folds; none also ignores fold directories.",
    ),
    "label_pattern": (str | None, "REGEX", "Take labels from the first capture group in each path below DATA."),
    "group_pattern": (str | None, "REGEX", "Take groups from the first capture group in each path below DATA."),
    "class_level": (int | None, "N", "Take the classes from the directories N levels below DATA."),
    "class_map": (list[str] | None, "OLD=NEW", "Rename a class, or merge it into another; may be repeated."),
    "include": (list[str] | None, "GLOB", "Use only images whose name, path or directory matches; may be repeated."),
    "exclude": (list[str] | None, "GLOB", "Exclude images and tables that match; may be repeated."),
    "keep_masks": (bool, None, "Also use images that look like segmentation masks."),
    "ignore_groups": (bool, None, "Take no groups from columns, directories or file names."),
    "ignore_retakes": (bool, None, "Search only for exact copies, not for retakes."),
}


class StrictGroup(TyperGroup):
    """Refuse a single-valued flag that is repeated, of which the parser would keep only the last value."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None:
            parser = command.make_parser(command.context_class(command, parent=ctx, info_name=name))
            _, _, parameters = parser.parse_args(list(arguments))
            options = Counter(parameter for parameter in parameters if isinstance(parameter, TyperOption))
            for option, count in options.items():
                if count > 1 and not option.multiple and not option.is_flag:
                    raise InputError(f"{option.opts[0]} is given {count} times, but takes one value.")
        return name, command, arguments


def with_data_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show the data flags in the place of the command's `**data_options`."""
    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    for name, (kind, metavar, text) in _DATA_FLAGS.items():
        annotation = Annotated[kind, Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)]  # type: ignore[valid-type]
        default = False if kind is bool else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    @functools.wraps(command)
    def wrapper(**flags: Any) -> None:
        command(**flags)

    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def parse_options(texts: list[str] | None) -> dict[str, Any]:
    options = {}
    for text in texts or []:
        if not (match := re.fullmatch(r"(\w+)=(true|false|(?:0|[1-9]\d*)(?:\.\d+)?|[a-z][a-z0-9-]*)", text)):
            raise InputError(f"--option {text} is not NAME=VALUE, as in width=0.5.")
        name, value = match.groups()
        if name in options:
            raise InputError(f"--option {name} is given twice, but takes one value.")
        options[name] = json.loads(value) if value[0].isdigit() or value in ("true", "false") else value
    return options


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[x×]([1-9]\d*))?", text)):
        raise InputError(f"--size {text} is not a side, such as 128, or a height and width, such as 96x128.")
    return int(match[1]), int(match[2] or match[1])
