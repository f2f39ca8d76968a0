"""Choose the reader of image files: --label-pattern, else --class-level, else label tables, else class directories."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from ondelet.data.readers import keywords
from ondelet.data.readers.class_directories import read_class_directories
from ondelet.data.readers.columns import Table
from ondelet.data.readers.labels import is_one_to_one
from ondelet.data.readers.listing import Listing, find_filtered_images, get_relative_name, list_directory
from ondelet.data.readers.lookup import ImageLookup
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import ReadRequest
from ondelet.data.readers.partitions import assign_partitions
from ondelet.data.readers.pattern import apply_pattern, read_file_names, suggest_label_pattern
from ondelet.data.readers.sheets import UnreadableTableError
from ondelet.data.readers.table import TableReader, open_table
from ondelet.data.samples import TRAIN, Sample, natural_order
from ondelet.errors import InputError, listing

_UNUSED_TABLES = "tables that give no labels for these images"
_PREDICTION_HEADERS = (["path", "label", "confidence"], ["path", "label", "predicted"])  # of `predict`, and of a run


def read_table(path: Path, request: ReadRequest) -> DatasetManifest:
    """DATA is a table. Its images are under --images, or under its own directory."""
    options, root = request.options, request.images_directory or path.parent
    reader = open_table(path, ImageLookup(root, partial(list_directory, root, options)), request)
    if reader is None:
        raise InputError(
            f"{path} has no header such as path or file with rows below it, and no column that names images under "
            f"{root.resolve()}. Pass --images or --path-column."
        )
    if request.needs_labels and not options.label_pattern:
        reader.require_labels()
    manifest = reader.read(with_labels=not options.label_pattern)
    filtered = find_filtered_images([Path(sample.name) for sample in manifest.samples], root, options)
    for image, reason in filtered.items():
        manifest.exclude(reason, [get_relative_name(image, root)])
    manifest.samples = [sample for sample in manifest.samples if sample.item not in filtered]
    apply_pattern(manifest, "label", root, options)
    apply_pattern(manifest, "group", root, options)
    assign_partitions(manifest, root, options)
    return manifest


def read_directory(root: Path, request: ReadRequest) -> DatasetManifest:
    """DATA is a directory. Tables that do not give the labels may still give splits, groups and folds."""
    options, files = request.options, list_directory(root, request.options)
    if request.images_directory:  # DATA holds only the tables
        files = replace(list_directory(request.images_directory, options), tables=files.tables)
    manifest = files.create_manifest()
    tables = _open_tables(root, files, request, manifest)
    label_tables = [] if options.class_level or options.label_pattern else _select_label_tables(tables)
    rows = _read_rows(root, label_tables or tables, files, with_labels=bool(label_tables))
    if rows.groups_from:  # which replace those of the directories
        request = replace(request, options=replace(options, ignore_groups=True))

    if label_tables:
        assign_partitions(rows, files.root, options, files.images)
        paths = _read_consistent_directories(files, request, label_tables, rows)
        rows.samples = _merge_samples(rows.samples, paths.samples)
        names = {sample.name for sample in rows.samples}
        unlisted = (get_relative_name(image, files.root) for image in files.images if str(image) not in names)
        manifest.exclude("that no table lists", unlisted)
    else:
        paths = _read_paths(files, request, manifest.left_out.get(_UNUSED_TABLES, []))
        names = {sample.name for sample in paths.samples}
        rows.samples = _merge_samples([row for row in rows.samples if row.name in names], paths.samples)
    manifest.extend(rows)
    manifest.extend(replace(paths, samples=[]))
    apply_pattern(manifest, "group", files.root, options)
    return manifest


def _open_tables(root: Path, files: Listing, request: ReadRequest, manifest: DatasetManifest) -> list[TableReader]:
    """The tables that name these images. One that seems intended to, and does not, is an error."""
    lookup, readers = ImageLookup(files.root, lambda: files, files.root == root), []
    for path in files.tables:
        remedy = f"To ignore that table, pass --exclude '{path.name}'."
        try:
            reader = None if "submission" in keywords.split_words(path.stem) else open_table(path, lookup, request)
        except InputError as error:
            if keywords.is_table_name(path.stem) or not isinstance(error, UnreadableTableError):
                raise InputError(f"{error} {remedy}") from None
            manifest.warnings.append(f"{error} It is not used.")
            continue
        if reader and (reader.table.header[:3] in _PREDICTION_HEADERS or _is_class_list(reader.table, files)):
            reader = None
        if reader and reader.names_images:
            readers.append(reader)
        elif reader and reader.table.roles["label"] and 4 * len(reader.table.rows) > len(files.images):
            raise InputError(f"{path} has labels, but none of its columns names the images in {files.root}. {remedy}")
        else:
            manifest.exclude(_UNUSED_TABLES, [get_relative_name(path, root)])
    return readers


def _is_class_list(table: Table, files: Listing) -> bool:
    """A row per class, whose numbers match numbered files by coincidence."""
    labels = {table.get_cell(row, "label") for row in table.rows} - {""}
    return table.is_numeric(*table.roles["path"]) and len(labels) == len(table.rows) < len(files.images)


def _select_label_tables(readers: list[TableReader]) -> list[TableReader]:
    """Each directory may have one label table, or one per split."""
    selected = [reader for reader in readers if reader.table.roles["label"]]
    for reader in readers:
        if reader.table.label_candidates and not selected:
            reader.require_labels(", or --class-level if directories are the classes")
    names_by_directory = defaultdict(list)
    for reader in selected:
        names_by_directory[reader.table.path.parent].append(reader.table.path.name)
    for directory, names in names_by_directory.items():
        if len(names) > max(1, len(set(map(keywords.search_split, names)) - {None})):
            remedy = "Pass the ones to use as DATA, or remove the others with --exclude."
            raise InputError(f"{directory} has several tables of labels: {listing(names)}. {remedy}")
    return selected


def _read_rows(root: Path, readers: list[TableReader], files: Listing, with_labels: bool) -> DatasetManifest:
    """The rows of all tables, less the excluded images. Among several tables, a table's path may name its split."""
    manifest = DatasetManifest()
    listed = {os.path.abspath(image): image for image in [*files.images, *files.excluded]}  # noqa: PTH100
    for reader in readers:
        rows = reader.read(with_labels)
        split = keywords.search_split(get_relative_name(reader.table.path, root)) if len(readers) > 1 else None
        for row in rows.samples:
            image = listed.get(os.path.abspath(row.name), Path(row.name))  # noqa: PTH100 (it also removes "..")
            if image not in files.excluded:
                manifest.samples.append(replace(row, item=image, name=str(image), split=row.split or split or ""))
        manifest.extend(replace(rows, samples=[]))
    return manifest


def _merge_samples(rows: list[Sample], samples: list[Sample]) -> list[Sample]:
    """All images of both. Where both have an image, the sample supplies the attributes that the row lacks."""
    rows_by_name, merged = defaultdict(list), []
    for row in rows:
        rows_by_name[row.name].append(row)
    for sample in samples:
        for row in rows_by_name.pop(sample.name, [sample]):
            attributes = {key: getattr(row, key) or getattr(sample, key) for key in ("label", "split", "group", "fold")}
            merged.append(replace(sample, **attributes))
    return merged + [row for row in rows if row.name in rows_by_name]


def _read_consistent_directories(
    files: Listing, request: ReadRequest, tables: list[TableReader], rows: DatasetManifest
) -> DatasetManifest:
    """The class directories if they agree with the label tables, as they may add images and groups; else nothing."""
    try:
        directories = read_class_directories(files, request)
    except InputError:  # the directories are ambiguous, and the tables are not
        return DatasetManifest()
    labels = {sample.name: sample.label for sample in directories.samples}
    pairs = {(labels[row.name], row.label) for row in rows.samples if row.name in labels}
    if set(labels.values()) & {row.label for row in rows.samples} and all(name == label for name, label in pairs):
        return replace(directories, left_out={})
    names = natural_order({name for name, _ in pairs})
    if len(names) < 2 or is_one_to_one(pairs) or all(map(keywords.is_batch_name, names)):
        return DatasetManifest()
    message = f"the classes could be the directories {listing(names, 3)} (--class-level), or {rows.labels_from[0]}"
    for table in (reader.table for reader in tables):
        is_called_labels = keywords.LABEL_TABLE_WORDS.intersection(keywords.split_words(table.path.stem))
        if "label" in table.inferred_roles and not is_called_labels:
            raise InputError(f"In {files.root} {message} (--label-column). Pass one.")
    return DatasetManifest(warnings=[f"{message}. The table is used."])


def _read_paths(files: Listing, request: ReadRequest, unused_tables: list[str]) -> DatasetManifest:
    """The class directories, unless there are none, or the file names are as likely to hold the classes."""
    manifest = DatasetManifest() if request.options.label_pattern else read_class_directories(files, request)
    if request.options.label_pattern or not (request.needs_labels or manifest.samples):
        return read_file_names(files, request.options)
    samples = [sample for sample in manifest.samples if sample.split == TRAIN] or manifest.samples
    names = natural_order({sample.label for sample in samples})
    if names and (request.options.class_level or not request.needs_labels or request.known_classes & set(names)):
        return manifest
    if request.options.class_level:
        raise InputError(f"{files.root} has no directories of images at --class-level {request.options.class_level}.")

    pattern, labels = suggest_label_pattern([Path(sample.name) for sample in samples] or files.images)
    examples = f" ({listing(natural_order(set(labels)))})" if labels else ""
    alternative = f"the file names{examples}, with --label-pattern '{pattern}'"
    if not names or (len(names) == 1 and not request.known_classes and (labels or unused_tables)):
        unused = f" No column of {listing(unused_tables)} names these images." if unused_tables else ""
        raise InputError(
            f"There are no class directories and no table of labels in {files.root.resolve()}.{unused} Put the images "
            "in one directory per class, add a CSV file with the columns path and label, or take labels from "
            f"{alternative}."
        )
    directory_counts = Counter(label for label, _ in set(zip(labels, (s.label for s in samples), strict=False)))
    is_crossed = sum(count > 1 for count in directory_counts.values()) > 1
    message = f"the classes could be the directories {listing(names)}, with --class-level, or come from {alternative}."
    if all(map(keywords.is_container_name, names)) or (is_crossed and any(map(keywords.is_batch_name, names))):
        raise InputError(f"In {files.root} {message} Pass one.")
    if is_crossed and not any(map(keywords.is_container_name, set(labels))):  # a camera's prefix, such as IMG
        manifest.warnings.append(f"{message} The directories are used.")
    return manifest
