"""The reader of a table whose rows name images."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath

from ondelet.data.readers import keywords
from ondelet.data.readers.columns import Table, assign_roles, count_images, find_header
from ondelet.data.readers.labels import check_spellings, normalize_number
from ondelet.data.readers.lookup import ImageLookup
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import ReadRequest
from ondelet.data.readers.sheets import Row, check_quotes, read_sheets
from ondelet.data.samples import TEST, Sample, class_name
from ondelet.errors import InputError, indented_examples, listing


@dataclass
class TableReader:
    table: Table
    names_images: bool  # else only a header suggests the path column
    other_sheets: list[str]
    lookup: ImageLookup
    request: ReadRequest

    def require_labels(self, other_remedy: str = "") -> None:
        table = self.table
        if not table.roles["label"]:
            candidates = table.label_candidates or [[column] for column in range(len(table.header))]
            raise InputError(
                f"{table.path} does not say which column holds the labels: "
                f"{listing([table.format_columns(columns) for columns in candidates], 12)}. "
                f"Pass --label-column{other_remedy}. Its first row is: {listing(table.rows[0].cells, 12)}."
            )

    def read(self, with_labels: bool) -> DatasetManifest:
        """A sample's split is empty unless the table has a column for it."""
        table = self.table if with_labels else replace(self.table, roles=self.table.roles | {"label": []})
        manifest, missing, cells = _create_manifest(table), [], dict[Path, str]()
        manifest.exclude(f"other sheets of {table.path.name}", self.other_sheets)
        for row, sample in _parse_rows(table, self.request, manifest):
            images = self.lookup.find_images(table.path, sample.name, sample.split, sample.label)
            if not images:
                missing.append(f"row {row.number}: {sample.name}")
                continue
            if len(images) > 1:
                remedy = "Write more of its path, or pass its directory as --images."
                raise _create_error(table, row, f": {sample.name!r} fits {listing(images, 3)}. {remedy}")
            other = cells.setdefault(images[0], sample.name)
            if PureWindowsPath(other) != PureWindowsPath(sample.name):  # which accepts both separators
                remedy = "Remove the row whose image is missing, or write the paths in full."
                raise _create_error(table, row, f": both {sample.name!r} and {other!r} fit only {images[0]}. {remedy}")
            manifest.samples.append(replace(sample, item=images[0], name=str(images[0])))
        if missing and not (self.request.skip_missing and manifest.samples):
            remedy = "--skip-unreadable" if manifest.samples else "another column as --path-column"
            raise InputError(
                f"{len(missing):,} of {len(table.rows):,} images in the column "
                f"{table.format_columns(table.roles['path'])} of {table.path} are not found under "
                f"{self.lookup.root.resolve()}:{indented_examples(missing, 5)}\n"
                f"Pass their directory as --images, or {remedy}."
            )
        manifest.exclude(f"rows of {table.path.name} whose images are missing", missing)
        return manifest


def open_table(path: Path, lookup: ImageLookup, request: ReadRequest) -> TableReader | None:
    """The first sheet that names images and has labels, or the closest to that. None if none has a path column."""
    find_images, specified = partial(lookup.find_images, path), request.options.columns
    sheets, readers = [sheet for sheet in read_sheets(path) if sheet.rows], []
    for sheet in sheets:
        table = find_header(path, sheet.rows, find_images, specified.values())
        check_quotes(path, sheet, len(table.header))
        assign_roles(table, specified, find_images)
        if table.rows and table.roles["path"]:
            names_images = count_images(table, table.roles["path"][0], find_images) > 0
            other_sheets = [other.name for other in sheets if other is not sheet]
            readers.append(TableReader(table, names_images, other_sheets, lookup, request))
            if names_images and table.roles["label"]:
                return readers[-1]
    return max(readers, key=lambda reader: reader.names_images, default=None)


def _create_manifest(table: Table) -> DatasetManifest:
    unused = [table.header[column] for column in table.unassigned_columns if table.header[column]]
    manifest = DatasetManifest(unused_columns=unused, tables=[table.path.name])
    for role in ("label", "group", "fold"):
        if columns := table.roles[role]:
            source = f"the column {table.format_columns(columns)}" if len(columns) == 1 else "the one-hot columns"
            setattr(manifest, f"{role}s_from", [f"{source} of {table.path.name}" if role == "label" else source])
    return manifest


def _parse_rows(table: Table, request: ReadRequest, manifest: DatasetManifest) -> list[tuple[Row, Sample]]:
    """Each sample's name is its unresolved cell."""
    parsed, label_rows, group_rows, group_splits = [], dict[str, str](), dict[str, str](), dict[str, str]()
    for row in table.rows:
        if any(row.cells[len(table.header) :]):
            raise _create_error(table, row, " has more cells than the header; quote values that contain the separator.")
        cell, label, split = table.get_cell(row, "path"), _parse_label(table, row), _parse_split(table, row)
        group, fold = (_parse_identifier(table.get_cell(row, role)) for role in ("group", "fold"))
        if table.roles["label"] and not label and split == TEST:
            manifest.exclude("test rows without a label", [cell])
            continue
        if not cell or (table.roles["label"] and request.needs_labels and not label):
            raise _create_error(table, row, f" has no {'label' if cell else 'path'}; fill it in or remove the row.")
        first_split = group_splits.setdefault(normalize_number(group), split)
        if group and first_split != split and "group" not in table.inferred_roles:
            remedy = "keep it in one, or pass --ignore-groups."
            raise _create_error(table, row, f": group {group!r} is in both {first_split} and {split}; {remedy}")
        label_rows.setdefault(request.options.renamed_classes.get(label, label), f"row {row.number}")
        group_rows.setdefault(group, f"row {row.number}")
        parsed.append((row, Sample(table.path, cell, label, split, group, fold)))
    check_spellings("label", label_rows if request.needs_labels else {}, f"{table.path}, ")
    check_spellings("group", group_rows, f"{table.path}, ")
    return parsed


def _parse_label(table: Table, row: Row) -> str:
    if len(table.roles["label"]) < 2:
        return class_name(table.get_cell(row, "label"))
    cells = {column: row.get_cell(column) for column in table.roles["label"]}
    if invalid := [cell for cell in cells.values() if cell.lower() not in keywords.BOOLEANS]:
        raise _create_error(
            table, row, f" has {invalid[0]!r} in a one-hot column; write 0 or 1, or pass --label-column."
        )
    marked = [table.header[column] for column, cell in cells.items() if keywords.BOOLEANS[cell.lower()]]
    if len(marked) > 1:
        raise _create_error(table, row, f" has the classes {listing(marked)}; mark only one, or pass --label-column.")
    return class_name("".join(marked))


def _parse_split(table: Table, row: Row) -> str:
    if not table.roles["split"]:
        return ""
    header, value = table.format_columns(table.roles["split"]), table.get_cell(row, "split")
    splits = keywords.SPLIT_FLAG_HEADERS.get(keywords.normalize_header(header))
    if splits and value.lower() in keywords.BOOLEANS:
        return splits[0] if keywords.BOOLEANS[value.lower()] else splits[1]
    if split := keywords.search_split(value):
        return split
    remedy = f"Rename it, pass --fold-column {header} if these are folds, or pass --split-column none."
    raise _create_error(table, row, f": {value!r} in the column {header} is not train, val or test. {remedy}")


def _parse_identifier(value: str) -> str:
    return "" if value.lower() in keywords.MISSING_VALUES else class_name(value)


def _create_error(table: Table, row: Row, message: str) -> InputError:
    return InputError(f"{table.path}, row {row.number}{message}")
