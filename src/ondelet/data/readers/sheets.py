"""The cells of a CSV, TSV, JSON Lines or xlsx file, as text."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ondelet.data.decoding import EXTENSIONS
from ondelet.errors import InputError, missing_extra

TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".jsonl", ".xlsx")
MAX_HEADER_ROW = 50  # titles and notes may stand above the header


class UnreadableTableError(InputError):
    """Nothing can be said of the file's cells, not even whether they are about images."""


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Sheet(NamedTuple):
    name: str  # empty outside a workbook
    rows: list[Row]  # without the empty ones
    separator: str = ""


def read_sheets(path: Path) -> list[Sheet]:
    """A workbook's visible sheets, or the one of any other file."""
    if path.suffix.lower() == ".xlsx":
        return _read_workbook(path)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableTableError(f"{path} is not UTF-8 text; save it again as 'CSV UTF-8'.") from None
    if path.suffix.lower() == ".jsonl":
        return [Sheet("", _read_json_lines(path, text))]
    separator = _find_separator(text)
    return [Sheet("", list(_read_separated(path, text, separator)), separator)]


def check_quotes(path: Path, sheet: Sheet, column_count: int) -> None:
    """A cell may contain several lines of notes, but not lines that are rows of the table."""
    for row in sheet.rows if sheet.separator else ():
        lines = (line for cell in row.cells for line in cell.split("\n")[1:])
        if any(line.count(sheet.separator) >= max(1, column_count - 1) for line in lines):
            raise InputError(f"{path}, line {row.number} opens a quote that includes the rows below it.")


def _find_separator(text: str) -> str:
    """The one that splits most of the first lines. In a tie, a comma is the most likely to be part of a cell."""
    lines = [line.strip(" ") for line in text[:50_000].splitlines() if line.strip()][: 2 * MAX_HEADER_ROW]

    def count_split_lines(separator: str) -> int:
        return sum(len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) > 1 for line in lines)

    separator = max("\t;,|", key=count_split_lines)
    # Titles and file names contain spaces too, so a space is the last choice.
    is_file_list = all(Path(line).suffix.lower() in EXTENSIONS and "  " not in line for line in lines[1:])
    is_spaced = count_split_lines(separator) < 2 and 2 * count_split_lines(" ") > len(lines) and not is_file_list
    return " " if is_spaced else separator


def _read_separated(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line} cannot be read ({error}); look for a quote that never closes.") from None


def _read_json_lines(path: Path, text: str) -> list[Row]:
    records = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line))
        except (ValueError, TypeError):
            raise UnreadableTableError(f"{path}, line {number} is not a JSON object.") from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [Row(number, [_as_text(record.get(key)) for key in header]) for number, record in records.items()]
    return [row for row in (Row(0, header), *rows) if any(row.cells)]


def _read_workbook(path: Path) -> list[Sheet]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise UnreadableTableError(str(missing_extra(f"Reading {path}", "xlsx"))) from None
    sheets = []
    try:
        with path.open("rb") as file:
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()  # one styled cell far away would make a million full rows
                numbered = enumerate(sheet.iter_rows(values_only=True), 1)
                rows = (Row(number, [_as_text(value) for value in values]) for number, values in numbered if values)
                sheets.append(Sheet(sheet.title, [row for row in rows if any(row.cells)]))
    except Exception as error:  # zip, XML and key errors all mean the same to the user
        raise UnreadableTableError(f"{path} is not a readable xlsx workbook ({error}).") from None
    return sheets


def _as_text(value: object) -> str:
    return "" if value is None else str(value).strip()
