"""predictions.csv: every held-out image, with `scored` false for the retakes of training images."""

import csv
import io
from collections.abc import Iterable

from ondelet.errors import InputError
from ondelet.evaluation.metrics import Evaluation
from ondelet.runs.folder import PREDICTIONS
from ondelet.spreadsheets import as_cell

Row = dict[str, str]

_THRESHOLD_COLUMNS = ("predicted", "confidence", "status")
_PROBABILITY_TOLERANCE = 1e-4  # another processor rounds the softmax differently


def format_predictions(evaluation: Evaluation) -> str:
    paths = [str(as_cell(sample.name)) for part in _list_parts(evaluation) for sample in part.samples]
    return _write_table(paths, _build_rows(evaluation))


def update_predictions(table: str, evaluation: Evaluation) -> str:
    """`table` with the decisions of `evaluation`. A run stores no paths, so they are taken from `table`."""
    new_rows = _build_rows(evaluation)
    try:
        old_rows = list(csv.DictReader(io.StringIO(table, newline="")))
        paths = [row["path"] for row in old_rows]
        is_unchanged = all(_is_same_image(*pair) for pair in zip(old_rows, new_rows, strict=True))
    except (csv.Error, KeyError, TypeError, ValueError):
        is_unchanged = False
    if not is_unchanged:
        raise InputError(f"The run's {PREDICTIONS} was edited, so it cannot be updated; move it out of the run first.")
    return _write_table(paths, new_rows)


def _is_same_image(old_row: Row, new_row: Row) -> bool:
    return list(old_row) == ["path", *new_row] and all(
        abs(float(old_row[name]) - float(value)) <= _PROBABILITY_TOLERANCE
        if name.startswith("p(")
        else old_row[name] == value
        for name, value in new_row.items()
        if name not in _THRESHOLD_COLUMNS
    )


def _list_parts(evaluation: Evaluation) -> list[Evaluation]:
    return [evaluation] if evaluation.retakes is None else [evaluation, evaluation.retakes]


def _build_rows(evaluation: Evaluation) -> list[Row]:
    """Every column but `path`."""
    class_cells, rows = [str(as_cell(name)) for name in evaluation.class_names], []
    for part in _list_parts(evaluation):
        columns: dict[str, Iterable[object]] = {
            "label": [class_cells[label] for label in part.labels],
            "predicted": [class_cells[label] for label in part.predicted],
            "confidence": map("{:.6f}".format, part.confidence),
            "group": part.group_indices,
            "scored": ["true" if part is evaluation else "false"] * part.n,
        }
        for name, probabilities in zip(part.class_names, part.probabilities.T, strict=True):
            columns[f"p({name})"] = map("{:.6f}".format, probabilities)
        if evaluation.folds is not None:
            columns["fold"] = [""] * part.n if part.folds is None else part.folds
        if part.unfamiliar is not None:
            columns["unfamiliar"] = ["true" if flag else "false" for flag in part.unfamiliar]
        if (statuses := part.statuses) is not None:
            columns["status"] = statuses
        rows += [dict(zip(columns, map(str, cells), strict=True)) for cells in zip(*columns.values(), strict=True)]
    return rows


def _write_table(paths: list[str], rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["path", *rows[0]])
    writer.writerows([path, *row.values()] for path, row in zip(paths, rows, strict=True))
    return text.getvalue()
