"""What every way of training yields, and the one place where that becomes a `Run`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices
from ondelet.models.ensemble import Ensemble, Member
from ondelet.models.familiarity import Familiarity
from ondelet.runs import folder as run_folder
from ondelet.runs.format import run_files
from ondelet.runs.provenance import TrainingImages
from ondelet.runs.run import Run
from ondelet.training.familiarity import fit_familiarity
from ondelet.training.network.logs import as_json_lines


@dataclass(frozen=True)
class Trained:
    members: Sequence[tuple[Member, nn.Module]]  # one with a weight of 0 was tried and dropped
    preprocessing: Preprocessing
    details: dict[str, Any] = field(default_factory=dict)  # for `Run.training`
    # Training images, each scored by a model that had not seen it.
    validation_rows: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    validation_logits: Tensor | None = None
    validation_member_logits: dict[str, Tensor] = field(default_factory=dict)  # by label, before the member's weight

    def scale_logits(self, factor: float) -> Self:
        members = [(replace(member, weight=member.weight * factor), model) for member, model in self.members]
        logits = None if self.validation_logits is None else self.validation_logits * factor
        return replace(self, members=members, validation_logits=logits)

    def ensemble(self, with_dropped: bool = False) -> Ensemble:
        kept = [(member, model) for member, model in self.members if member.weight or with_dropped]
        return Ensemble(self.preprocessing.size, *zip(*kept, strict=True)).eval()

    def to_run(self, data: Dataset, class_names: list[str], familiarity: Familiarity | None = None) -> Run:
        """`familiarity` is fitted here unless it is given."""
        counts = {"images": len(data), "class_counts": np.bincount(data.labels).tolist()}
        run = Run(self.ensemble(), class_names, self.preprocessing, TrainingImages.of(data), self.details | counts)
        run.familiarity = familiarity or fit_familiarity(data, self.preprocessing)
        if "history" in self.details:
            run.attachments[run_folder.METRICS] = as_json_lines(self.details["history"]).encode()
        return run


def commit_run(run: Run, folder: Path) -> None:
    """Save a run in the claimed folder that it was trained in."""
    run.attachments |= run_folder.read_attachments(folder, run_folder.new_event_files(folder))
    run_folder.commit(folder, run_files(run))
