"""What run.json must hold. A field that is missing, null or not a finite number is named."""

import math
from collections.abc import Callable
from typing import Any

Check = Callable[[Any], bool]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and isinstance(value, int) and value > 0


def _is_share(value: Any) -> bool:
    return _is_number(value) and 0 < value <= 1


def _is_a(kind: type) -> Check:
    return lambda value: isinstance(value, kind)


def _list_of(check: Check, length: int | None = None) -> Check:
    return lambda values: isinstance(values, list) and length in (None, len(values)) and all(map(check, values))


def _is_class_list(names: Any) -> bool:
    return _list_of(_is_a(str))(names) and len(set(names)) == len(names) > 1


def _is_whole(value: Any) -> bool:
    """Without null or NaN at any depth."""
    if isinstance(value, list):
        return all(map(_is_whole, value))
    return isinstance(value, str | bool | dict) or _is_number(value)


class _Optional:
    def __init__(self, schema: Any) -> None:
        self.schema = schema


# A dict lists fields, a list describes each of one or more items, and a function checks a value.
_SCHEMA = {
    "format_version": _is_count,
    "weights": _is_a(str),
    "files": _list_of(_is_a(str)),
    "class_names": _is_class_list,
    "preprocessing": {
        "channels": _is_count,
        "size": _list_of(_is_count, 2),
        "types": _list_of(_is_a(str)),
        "value_range": _list_of(_is_number, 2),
        "crop": _Optional(_is_share),
        "min_peak": _Optional(_is_number),
    },
    "models": [
        {
            "name": _is_a(str),
            "image_size": _list_of(_is_count, 2),
            "options": lambda options: (
                isinstance(options, dict) and all(v is None or _is_whole(v) for v in options.values())
            ),
            "weight": lambda weight: _is_number(weight) and weight > 0,
            "mirror": _is_a(bool),
            "zoom": lambda zoom: _is_number(zoom) and 1 <= zoom <= 2,
        }
    ],
    "retake_side": _Optional(_is_count),
    "familiarity": _Optional({"widths": _list_of(_is_count, 2), "prototypes": _is_count, "decoys": _is_a(int)}),
    "locator": _Optional({"levels": _is_count}),
    "decision": _Optional(
        {
            "normal": _is_a(str),
            "catch": _Optional(_is_share),
            "max_false_alarm_rate": _Optional(_is_share),
            "threshold": _is_number,
        }
    ),
    "held_out": _Optional(dict.fromkeys(["out_of_fold", "test", "retakes"], _list_of(_is_a(str)))),
    "training": _is_a(dict),
    "scores": _Optional({"accuracy": _is_number, "balanced_accuracy": _is_number, "measured_on": _is_a(str)}),
}


def check_manifest(manifest: Any) -> None:
    _check(manifest, _SCHEMA, "")


def check_version(manifest: Any) -> None:
    _check(manifest, {"format_version": _is_count}, "")


def _check(value: Any, schema: Any, field: str) -> None:
    if isinstance(schema, _Optional):
        if value is not None:
            _check(value, schema.schema, field)
    elif isinstance(schema, dict) and isinstance(value, dict):
        for name, inner in schema.items():
            inner_field = f"{field}.{name}".removeprefix(".")
            if name not in value:
                raise ValueError(f"run.json lacks {inner_field!r}")
            _check(value[name], inner, inner_field)
    elif isinstance(schema, list) and isinstance(value, list) and value:
        for index, item in enumerate(value):
            _check(item, schema[0], f"{field}[{index}]")
    elif not (callable(schema) and schema(value)):
        raise ValueError(f"in run.json, {field or 'the whole'} cannot be {str(value).replace('None', 'null')[:80]}")
