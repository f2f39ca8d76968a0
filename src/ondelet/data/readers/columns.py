"""Find a table's header, and assign a role to each of its columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from ondelet.data.decoding import EXTENSIONS
from ondelet.data.readers import keywords
from ondelet.data.readers.keywords import normalize_header, parse_split, search_split, split_words
from ondelet.data.readers.labels import is_one_to_one
from ondelet.data.readers.sheets import MAX_HEADER_ROW, Row
from ondelet.data.samples import TEST
from ondelet.errors import InputError, listing

FindImages = Callable[[str], list[Path]]
_PROBED_ROW_COUNT = 200
_KNOWN_HEADERS = {*keywords.PATH_HEADERS, *keywords.LABEL_HEADERS, *keywords.SPLIT_HEADERS, *keywords.GROUP_HEADERS}


@dataclass
class Table:
    path: Path
    header: list[str]  # the column numbers, if the file has no header
    rows: list[Row]
    roles: dict[str, list[int]] = field(default_factory=dict)  # only "label" may have several: one-hot columns
    inferred_roles: set[str] = field(default_factory=set)  # those that neither a flag nor a header assigned
    label_candidates: list[list[int]] = field(default_factory=list)

    @property
    def unassigned_columns(self) -> list[int]:
        return sorted(set(range(len(self.header))).difference(*self.roles.values()))

    def get_cell(self, row: Row, role: str) -> str:
        return row.get_cell(self.roles[role][0]) if self.roles[role] else ""

    def get_values(self, column: int) -> list[str]:
        return [row.get_cell(column) for row in self.rows]

    def is_mostly(self, column: int, predicate: Callable[[str], bool]) -> bool:
        """Of its non-empty values, so that one bad cell is reported instead of changing the column's role."""
        values = list(filter(None, self.get_values(column)))
        return 2 * sum(map(predicate, values)) > len(values)

    def is_numeric(self, column: int) -> bool:
        return self.is_mostly(column, lambda value: value.replace(".", "", 1).isdigit())

    def format_columns(self, columns: Iterable[int]) -> str:
        """As a column flag takes them."""
        return repr(",".join(self.header[column] for column in columns))

    def find_column(self, names: Iterable[str], columns: list[int]) -> list[int]:
        """The one of `columns`, if any, whose normalized header is the earliest of `names`."""
        for name in names:
            matches = [column for column in columns if normalize_header(self.header[column]) == name]
            if len(matches) > 1:
                raise InputError(f"{self.path} has two columns called {name!r}; rename one.")
            if matches:
                return matches
        return []


def find_header(path: Path, rows: list[Row], find_images: FindImages, specified: Iterable[str | None]) -> Table:
    """The first row with the most known headers, or else the last row above the data. A title is narrower."""
    known = _KNOWN_HEADERS | {normalize_header(name) for name in specified if name and not name.isdigit()}
    widths = [sum(map(bool, row.cells)) for row in rows[:MAX_HEADER_ROW]]
    indices = [index for index, width in enumerate(widths) if width >= min(2, max(widths))]
    scores = {index: len(known.intersection(map(normalize_header, rows[index].cells))) for index in indices}
    header_index = max(scores, key=scores.__getitem__)
    if scores[header_index] < 2:  # one known word may be a label, such as "target"
        start = next((index for index in indices if _is_data_row(rows[index], known, find_images)), len(rows))
        if start == indices[0] or (start == len(rows) and not scores[header_index]):
            start = indices[0]
            return Table(path, [str(column + 1) for column in range(len(rows[start].cells))], rows[start:])
        if not scores[header_index] or header_index >= start:
            header_index = max(index for index in indices if index < start)
    header = rows[header_index].cells
    return Table(path, header, [row for row in rows[header_index + 1 :] if row.cells != header])


def count_images(table: Table, column: int, find_images: FindImages) -> int:
    """In a sample of the rows."""
    values = table.get_values(column)[:: max(1, len(table.rows) // _PROBED_ROW_COUNT)]
    return sum(bool(find_images(value)) for value in set(values))


def assign_roles(table: Table, specified: dict[str, str | None], find_images: FindImages) -> None:
    """Flags take their columns first, then known headers. A remaining role is inferred if only one column fits."""
    roles = table.roles = {role: _resolve_flag(table, role, name) for role, name in specified.items()}
    if "path" not in roles:
        roles["path"] = _find_path_column(table, find_images)
    if not roles["path"]:
        return
    one_hot = _find_one_hot_columns(table)
    if "label" not in roles and (named := table.find_column(keywords.LABEL_HEADERS, table.unassigned_columns)):
        is_class = named[0] in one_hot and set(_count_true_cells(table, one_hot)) == {1}  # a class called "target"
        roles["label"] = one_hot if is_class else named
    if "split" not in roles:
        roles["split"] = _find_split_column(table)
    fold = roles.setdefault("fold", [])
    if "group" not in roles and (named := table.find_column(keywords.GROUP_HEADERS, table.unassigned_columns + fold)):
        roles["group"] = named
    table.inferred_roles = {"label", "group"} - set(roles)
    if "label" not in roles:
        table.label_candidates = _find_label_candidates(table, one_hot)
        roles["label"] = table.label_candidates[0] if len(table.label_candidates) == 1 else []
    if "group" not in roles:
        roles["group"] = _infer_group_column(table)


def _is_data_row(row: Row, known_headers: set[str], find_images: FindImages) -> bool:
    """It starts with a number, or has a cell that names an image, whether or not that exists."""
    cells = [cell for cell in row.cells if not cell.isdigit() and normalize_header(cell) not in known_headers]
    is_numbered = row.cells[0].isdigit() and row.cells != list(
        map(str, range(len(row.cells)))
    )  # pandas's default header
    return is_numbered or any(PurePath(c).suffix.lower() in EXTENSIONS or find_images(c) for c in cells)


def _resolve_flag(table: Table, role: str, name: str | None) -> list[int]:
    """The columns that --ROLE-column specifies: one header or number, or for labels a list of them."""
    columns = list(range(len(table.header)))
    if name is None:
        return []
    if name in table.header:
        return [table.header.index(name)]
    if role == "label" and "," in name:
        return [column for part in name.split(",") for column in _resolve_flag(table, role, part.strip())]
    if name.isdecimal() and int(name) - 1 in columns:
        return [int(name) - 1]
    matches = table.find_column([normalize_header(name)], columns)
    if matches or (role in ("label", "fold") and search_split(table.path.stem) == TEST):  # a test.csv may lack both
        return matches
    raise InputError(f"{table.path} has no column {name!r} for --{role}-column; it has {listing(table.header, 12)}.")


def _find_path_column(table: Table, find_images: FindImages) -> list[int]:
    """Text takes precedence, as numbers match numbered files by coincidence; then a known header; then the count."""
    named = table.find_column(keywords.PATH_HEADERS, table.unassigned_columns)
    if named and not table.is_numeric(*named) and count_images(table, named[0], find_images):
        return named
    ranks = {}
    for column in table.unassigned_columns:
        count, is_text = count_images(table, column, find_images), not table.is_numeric(column)
        reserved = keywords.LABEL_HEADERS if is_text else {*keywords.METADATA_HEADERS, *keywords.LABEL_HEADERS}
        if column in named or (count and normalize_header(table.header[column]) not in reserved):
            ranks[column] = (is_text, column in named and count > 0, count)
    best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        names = listing([table.format_columns([column]) for column in best])
        raise InputError(f"In {table.path}, the columns {names} all name images; pass one as --path-column.")
    return best


def _find_one_hot_columns(table: Table) -> list[int]:
    """Boolean columns with a single true value in most rows. The reader reports the other rows."""
    reserved = {*keywords.METADATA_HEADERS, *keywords.SPLIT_FLAG_HEADERS}
    columns = [column for column in table.unassigned_columns if normalize_header(table.header[column]) not in reserved]
    columns = [column for column in columns if table.is_mostly(column, lambda v: v.lower() in keywords.BOOLEANS)]
    return columns if len(columns) > 1 and _count_true_cells(table, columns).count(1) > 0.8 * len(table.rows) else []


def _count_true_cells(table: Table, columns: list[int]) -> list[int]:
    return [sum(keywords.BOOLEANS.get(row.get_cell(c).lower(), False) for c in columns) for row in table.rows]


def _find_split_column(table: Table) -> list[int]:
    """By its header, or by its values unless it is the only column that could hold the labels."""
    columns = table.unassigned_columns
    named = table.find_column([*keywords.SPLIT_HEADERS, *keywords.SPLIT_FLAG_HEADERS], columns)
    if named or (len(columns) == 1 and "label" not in table.roles):
        return named
    return [column for column in columns if all(map(parse_split, table.get_values(column)))][:1]


def _find_label_candidates(table: Table, one_hot: list[int]) -> list[list[int]]:
    """The one-hot columns together, and each other column that is not metadata, free text, an id or a box."""
    candidates, preferred, one_hot_names = [], [], {table.header[column] for column in one_hot}
    unnamed_numbers = [c for c in table.unassigned_columns if table.header[c].isdigit() and table.is_numeric(c)]
    for column in table.unassigned_columns:
        header, values = table.header[column], list(filter(None, table.get_values(column)))
        is_free_text = len(set(values)) == len(values) > 3
        if column in one_hot or not values or is_free_text or normalize_header(header) in keywords.METADATA_HEADERS:
            continue
        candidates.append([column])
        is_box = column in unnamed_numbers and (len(unnamed_numbers) >= 4 or len(set(values)) == 1)
        if not is_box and "id" not in split_words(header) and not set(values) <= one_hot_names:
            preferred.append([column])
    return [one_hot, *preferred] if one_hot else preferred or candidates


def _infer_group_column(table: Table) -> list[int]:
    """An id whose values repeat, unless it only numbers the classes."""
    candidates = []
    for column in table.unassigned_columns:
        name = normalize_header(table.header[column])
        is_id = keywords.GROUP_WORDS & {*split_words(table.header[column]), name.removesuffix("id")}
        if is_id and name not in keywords.METADATA_HEADERS - {"id"} and [column] not in table.label_candidates:
            values = [value for value in table.get_values(column) if value.lower() not in keywords.MISSING_VALUES]
            pairs = zip(table.get_values(column), *map(table.get_values, table.roles["label"]), strict=True)
            if 1 < len(set(values)) < len(values) and not is_one_to_one((pair[0], pair[1:]) for pair in pairs):
                candidates.append(column)
    if len(candidates) > 1:
        raise InputError(
            f"In {table.path}, the columns {listing([repr(table.header[column]) for column in candidates])} could each "
            "identify a part or patient. Pass the coarsest as --group-column, or --group-column none."
        )
    return candidates
