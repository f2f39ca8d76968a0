"""Training metrics as JSON Lines and, on request, for TensorBoard."""

import json
from pathlib import Path

from ondelet.errors import missing_extra
from ondelet.files import blaming
from ondelet.runs.folder import EVENTS_SUFFIX, TENSORBOARD, live_log


class MetricsLog:
    def __init__(self, folder: Path | None, history: list[dict[str, float]], tensorboard: bool) -> None:
        self.folder, self.history, self.board = folder, history, None
        if tensorboard and folder:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise missing_extra("TensorBoard logging", "tensorboard") from None
            first_step = int(history[-1]["step"]) + 1 if history else 0
            self.board = SummaryWriter(str(folder / TENSORBOARD), purge_step=first_step, filename_suffix=EVENTS_SUFFIX)
        self._write("w", history)  # a resumed run forgets what came after its checkpoint

    def add(self, row: dict[str, float]) -> None:
        self.history.append(row)
        self._write("a", [row])
        for name in ("loss", "accuracy", "rate"):
            if self.board:
                self.board.add_scalar(name, row[name], row["step"])

    def close(self) -> None:
        if self.board:
            self.board.close()

    def _write(self, mode: str, rows: list[dict[str, float]]) -> None:
        if self.folder:
            path = live_log(self.folder)
            with blaming(path), path.open(mode) as file:
                file.write(as_json_lines(rows))


def as_json_lines(rows: list[dict[str, float]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)
