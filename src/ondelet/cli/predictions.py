"""The body of `ondelet predict`."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ondelet.cli.output import print_json
from ondelet.data.readers.outputs import PNG_METADATA
from ondelet.data.samples import Sample
from ondelet.errors import InputError
from ondelet.evaluation.thresholds import Status
from ondelet.files import replacing
from ondelet.progress import printable, reporting
from ondelet.runs.inference import Prediction
from ondelet.runs.maps import Explanation
from ondelet.runs.run import Run
from ondelet.spreadsheets import as_cell
from ondelet.threads import map_in_threads

Row = dict[str, Any]

_BYTE_ORDER_MARK = "\ufeff"  # Windows programs begin a list with it
_LONGEST_STEM = 150  # bytes
_DRAWING_THREADS = 4  # each holds an image at its full size


@dataclass(frozen=True)
class Predictor:
    run: Run
    with_probabilities: bool
    maps: Path | None
    skip_unreadable: bool
    _repeats: Counter[str] = field(default_factory=Counter)  # of maps' names: a camera may always use the same

    def print_all(self, paths: list[str], as_json: bool) -> None:
        rows = self._rows(paths)
        if as_json:
            print_json(list(rows))
        else:
            self._print_csv(rows, with_errors=False)

    def serve(self, lines: Iterable[str], as_json: bool) -> None:
        """A row for each path, as it comes. A bad file gives a row with an `error`, and the stream goes on."""
        paths = (line.removeprefix(_BYTE_ORDER_MARK).rstrip("\r\n") for line in lines)
        rows = (self._answer(path) for path in paths if path.strip())
        with reporting(False):
            Image.init()  # Pillow's formats, which the first file would wait for
            self.run.warm_up(with_maps=self.maps is not None)
            if as_json:
                for row in rows:
                    print(json.dumps(row), flush=True)
            else:
                self._print_csv(rows, with_errors=True)

    def _answer(self, path: str) -> Row:
        """Always one row, or the program that waits for it would fall out of step. So a path is one image file."""
        try:
            if not Path(path).is_file():
                raise InputError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}.")
            (row,) = self._rows([Sample(Path(path), path)])
            return row
        except InputError as error:
            cause = str(error).removesuffix("\nMend or remove them.").rpartition("\n")[2].strip()
        except OSError as error:
            cause = f"{error.filename or path}: {error.strerror or error}"
        row = {"path": path, "label": None, "confidence": None, "error": cause}
        return row | self._build_flags(unfamiliar=None, status="review")

    def _rows(self, images: Sequence[str | Sample]) -> Iterator[Row]:
        """Bad files are refused here, before the first row."""
        if self.maps is None:
            return map(self._row, self.run.classify(images, self.skip_unreadable))
        explanations = self.run.explain(images, self.skip_unreadable)
        return starmap(self._row_with_map, map_in_threads(_draw, explanations, ahead=1, threads=_DRAWING_THREADS))

    def _row(self, prediction: Prediction, **more: Any) -> Row:
        row: Row = {"path": prediction.name, "label": prediction.label, "confidence": round(prediction.confidence, 6)}
        if self.with_probabilities:
            row["probabilities"] = {name: round(value, 6) for name, value in prediction.probabilities.items()}
        return row | more | self._build_flags(prediction.unfamiliar, prediction.status)

    def _build_flags(self, unfamiliar: bool | None, status: Status | None) -> Row:
        """The last columns. Only a run with an operating point has `status`."""
        return {"unfamiliar": unfamiliar} | ({"status": status} if self.run.operating_point else {})

    def _row_with_map(self, prediction: Prediction, peak: dict[str, int], picture: bytes) -> Row:
        file = self._free_name(prediction.name)
        with replacing(file) as draft:
            draft.write_bytes(picture)
        return self._row(prediction, map=str(file), peak=peak)

    def _free_name(self, image_name: str) -> Path:
        """No file is replaced: images of one name, and later calls, get a number."""
        assert self.maps is not None
        stem = "".join(c if c.isalnum() or c in "-_. " else "_" for c in Path(image_name).stem).lstrip(".")
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        file = self.maps / f"{stem}.png"
        while file.exists() or file.is_symlink():
            self._repeats[stem] += 1
            file = self.maps / f"{stem}-{self._repeats[stem] + 1}.png"
        return file

    def _print_csv(self, rows: Iterator[Row], with_errors: bool) -> None:
        header = ["path", "label", "confidence"]
        header += [f"p({name})" for name in self.run.class_names] if self.with_probabilities else []
        header += ["map", "peak_x", "peak_y"] if self.maps else []
        header += ["error"] if with_errors else []
        header += list(self._build_flags(None, None))
        writer = csv.DictWriter(sys.stdout, header, extrasaction="ignore", lineterminator="\n")
        writer.writerow({name: _cell(name) for name in writer.fieldnames})
        sys.stdout.flush()
        for row in rows:
            row |= {f"p({name})": value for name, value in row.get("probabilities", {}).items()}
            row |= {f"peak_{axis}": value for axis, value in row.get("peak", {}).items()}
            writer.writerow({name: _cell(value) for name, value in row.items()})
            if with_errors:
                sys.stdout.flush()


def _draw(explanation: Explanation) -> tuple[Prediction, dict[str, int], bytes]:
    picture, metadata = io.BytesIO(), PngInfo()
    for key, value in PNG_METADATA.items():
        metadata.add_text(key, value)
    explanation.overlay().save(picture, "PNG", compress_level=1, pnginfo=metadata)
    return explanation.prediction, explanation.peak, picture.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    text = as_cell(value)
    return printable(text) if isinstance(text, str) and sys.stdout.isatty() else text
