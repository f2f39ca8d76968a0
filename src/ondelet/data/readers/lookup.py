"""Find the image that a table's cell names: by its path, the end of its path, its name or its number."""

import os
import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from ondelet.data.decoding import EXTENSIONS, RAW_EXTENSIONS, has_image_signature
from ondelet.data.readers.keywords import search_split
from ondelet.data.readers.listing import Listing, get_directory
from ondelet.data.samples import class_name

_Query = tuple[tuple[str | int, Hashable], ...]  # the attributes and values that an image must have
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it, and replaces spaces by underscores


class ImageLookup:
    """Each query is answered from a lazily built index, in constant time however many images share a name.

    `get_listing` is called only once a cell is not an existing path, as a table may be in a huge directory.
    """

    def __init__(self, root: Path, get_listing: Callable[[], Listing], contains_tables: bool = False) -> None:
        self.root, self._get_listing, self._contains_tables = root, cache(get_listing), contains_tables
        self._indices: dict[tuple[_Query, str | int], dict[Hashable, list[Path]]] = {}

    def find_images(self, table: Path, cell: str, split: str = "", label: str = "") -> list[Path]:
        """The images that match best."""
        if not cell or "\n" in cell or len(cell) > 1000:
            return []
        for base in (table.parent, self.root) if self._contains_tables else (self.root,):
            path = os.path.join(base, cell)  # noqa: PTH118 (a table may have a million rows, and pathlib is slow)
            if os.path.isfile(path) and _is_image(Path(path)):  # noqa: PTH113
                return [Path(path)]
        query = self._match_path(cell) or self._match_path(unquote(re.sub(r"\?(?!d=).*", "", cell)))  # a URL
        if not query:
            return []
        preferences = [("excluded", False), ("ancestor", table.parts[:-1]), ("directory", table.stem)]
        for preference in [*preferences, ("split", split or search_split(table.stem) or ""), ("directory", label)]:
            if len(self._select(query)) > 1 and self._select((*query, preference)):
                query = (*query, preference)
        return self._select(query)

    def _match_path(self, cell: str) -> _Query:
        """Of the images with the cell's file name, those whose paths share the longest suffix with it."""
        *directories, name = re.split(r"[/\\]|\?d=", _normalize_name(cell))
        query = self._match_name(name) or self._match_name(_UPLOAD_PREFIX.sub("", name))
        for condition in enumerate((d for d in reversed(directories) if query and d not in ("", ".", "..")), 1):
            if not self._select((*query, condition)):
                # If cat/ exists and cat/1.jpg does not, dog/1.jpg is not a substitute.
                return () if len(query) == 1 and self._select((condition,)) else query
            query = (*query, condition)
        return query

    def _match_name(self, name: str) -> _Query:
        stem, dot, extension = name.rpartition(".")
        conditions = [("name", name), ("stem", stem if dot and f".{extension}" in EXTENSIONS else name)]
        if number := re.fullmatch(r"0*(\d+)(\.0+)?", name):
            conditions.append(("number", number[1]))
        return next(((condition,) for condition in conditions if self._select((condition,))), ())

    def _select(self, query: _Query) -> list[Path]:
        if not query:
            return [*self._get_listing().images, *self._get_listing().excluded]
        prefix, (attribute, value) = query[:-1], query[-1]
        if (prefix, attribute) not in self._indices:
            index = self._indices[prefix, attribute] = {}
            for image in self._select(prefix):
                for key in self._get_values(image, attribute):
                    index.setdefault(key, []).append(image)
        return self._indices[prefix, attribute].get(value, [])

    def _get_values(self, image: Path, attribute: str | int) -> Iterable[Hashable]:
        match attribute:
            case int(depth):  # the name of the directory this many levels above the image
                return map(_normalize_name, image.parts[-depth - 1 : -depth])
            case "name" | "stem":
                return [_normalize_name(getattr(image, attribute))]
            case "number":
                return re.findall(r"0*(\d+)\D*$", image.stem)
            case "excluded":
                return [image in self._get_listing().excluded]
            case "ancestor":
                return [image.parts[:length] for length in range(len(image.parts))]
            case _:
                return set(map(search_split if attribute == "split" else class_name, get_directory(image, self.root)))


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in EXTENSIONS or file.suffix.lower() in RAW_EXTENSIONS or has_image_signature(file)


def _normalize_name(text: str) -> str:
    """File systems differ in case sensitivity and in Unicode normalization."""
    return class_name(text).casefold().replace(" ", "_")
