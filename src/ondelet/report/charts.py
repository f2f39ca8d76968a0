"""Coordinates for the template's SVG charts. The browser draws all text, so any script shows and none is parsed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ondelet.evaluation.metrics import Evaluation
from ondelet.training.linear.learning_curve import LearningCurve

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 420, 220, 48, 44, 18
_THRESHOLDS = 60

Chart = dict[str, Any]


class _Axis(NamedTuple):
    label: str
    is_share: bool = False


def training_charts(history: Sequence[dict[str, Any]]) -> list[Chart]:
    if len(history) < 2:
        return []
    epochs = [row["epoch"] for row in history]
    axes = {"loss": _Axis("training loss"), "accuracy": _Axis("training accuracy", is_share=True)}
    return [_line_chart(epochs, [row[name] for row in history], _Axis("epoch"), axis) for name, axis in axes.items()]


def growth_chart(curve: LearningCurve | None) -> Chart | None:
    if curve is None:
        return None
    y_axis = _Axis("balanced accuracy", is_share=True)
    return _line_chart(curve.sizes, curve.scores, _Axis("training images"), y_axis, curve.intervals)


def trade_off_chart(evaluation: Evaluation) -> Chart | None:
    """Missed defects against false alarms as the threshold moves, with the operating point."""
    point = evaluation.operating_point
    if point is None:
        return None
    normal = evaluation.class_names.index(point.normal)
    is_good, scores = evaluation.labels == normal, evaluation.probabilities[:, normal]
    if is_good.all() or not is_good.any():
        return None
    if evaluation.unfamiliar is not None:
        scores = np.where(evaluation.unfamiliar, -1, scores)
    shares = np.linspace(0, 1, _THRESHOLDS)
    steps = [np.quantile(scores[among], shares, method="lower") for among in (is_good, ~is_good)]
    false_alarms, misses, intervals = [], [], []
    for threshold in np.unique(np.concatenate([[-1, point.threshold], *steps])):
        passes = scores > threshold
        false_alarms.append(float(np.mean(~passes[is_good])))
        misses.append(float(np.mean(passes[~is_good])))
        intervals.append(evaluation.interval(passes, ~is_good) or [0, 1])

    passes = evaluation.decision_range == normal
    chosen = float(np.mean(~passes[0, is_good])), float(np.mean(passes[0, ~is_good]))
    crosshair = chosen, evaluation.interval(~passes, is_good), evaluation.interval(passes, ~is_good)
    axes = _Axis("false alarms", is_share=True), _Axis("missed defects", is_share=True)
    return _line_chart(false_alarms, misses, *axes, intervals, crosshair)


def _line_chart(
    x: Sequence[float],
    y: Sequence[float],
    x_axis: _Axis,
    y_axis: _Axis,
    intervals: Sequence[Sequence[float]] = (),
    crosshair: tuple[Any, Any, Any] | None = None,
) -> Chart:
    """`crosshair` is a point with its intervals along both axes."""
    heights = np.concatenate([y, np.ravel(intervals), crosshair[2] if crosshair else []])
    x_ticks, y_ticks = _ticks(0, max(x)), _ticks(heights.min(), heights.max())

    def across(value: float) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _MARGIN) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def up(value: float) -> float:
        return round(_MARGIN + (_HEIGHT - _BOTTOM - _MARGIN) * (y_ticks[-1] - value) / (y_ticks[-1] - y_ticks[0]), 1)

    lower_edge = [(across(at), up(low)) for at, (low, _) in zip(x, intervals, strict=False)]
    upper_edge = [(across(at), up(high)) for at, (_, high) in zip(x, intervals, strict=False)]
    marker = None
    if crosshair:
        (at_x, at_y), along_x, along_y = crosshair
        marker = {"x": across(at_x), "y": up(at_y), "xs": list(map(across, along_x)), "ys": list(map(up, along_y))}
    return {
        "size": (_WIDTH, _HEIGHT),
        "left": _LEFT,
        "right": _WIDTH - _MARGIN,
        "points": [(across(a), up(b)) for a, b in zip(x, y, strict=True)],
        "band": lower_edge + upper_edge[::-1],
        "marker": marker,
        "x_ticks": [(across(tick), _tick_text(tick, x_axis)) for tick in x_ticks],
        "y_ticks": [(up(tick), _tick_text(tick, y_axis)) for tick in y_ticks],
        "x_label": x_axis.label,
        "y_label": y_axis.label,
    }


def _tick_text(tick: float, axis: _Axis) -> str:
    return f"{100 * tick:g}%" if axis.is_share else f"{tick:,g}"


def _ticks(low: float, high: float) -> list[float]:
    low = min(low, high - 0.04)
    rough = (high - low) / 5
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(step * index, 10) for index in range(first, last + 1)]
