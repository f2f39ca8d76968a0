"""A model's outputs for labelled images, before any decision. A run with an operating point stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.samples import Indices

Floats = NDArray[np.float32]

_ARRAY_FIELDS = ("labels", "groups", "subjects", "logits", "novelty", "folds", "gains")
_FOLD_FIELDS = ("folds", "gains")
_PARTS = ("out_of_fold", "test", "retakes")


@dataclass(frozen=True)
class RawScores:
    """One row an image, from a model that did not train on it."""

    labels: Indices
    groups: Indices  # the images of one group are not independent
    subjects: Indices  # the named group, such as a patient, or else the group
    logits: Floats  # (images, classes)
    novelty: Floats | None  # above 1 for an unfamiliar image; None for a run of format 1
    component_logits: Mapping[str, Floats]  # of each member of a blend, by its label
    folds: Indices | None = None  # given if each fold was scored by its own model
    # (images, 1 + components), with `folds`: the size of the fold model's logits, relative to the saved model's.
    gains: Floats | None = None

    @classmethod
    def from_dataset(
        cls,
        data: Dataset,
        logits: Tensor,
        novelty: Tensor | None,
        component_logits: Mapping[str, Tensor],
    ) -> Self:
        keys = [
            f"name {sample.group}" if sample.group else f"index {group}"
            for sample, group in zip(data.samples, data.groups, strict=True)
        ]
        subjects = np.unique(keys, return_inverse=True)[1].astype(np.int64)
        components = {name: _to_array(values) for name, values in component_logits.items()}
        novelty_array = None if novelty is None else _to_array(novelty)
        return cls(data.labels, data.groups, subjects, _to_array(logits), novelty_array, components)

    @property
    def n(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices) -> Self:
        arrays: dict[str, Any] = {name: values[rows] for name, values in self._get_arrays().items()}
        components = {name: values[rows] for name, values in self.component_logits.items()}
        return replace(self, component_logits=components, **arrays)

    def select_component(self, name: str) -> Self:
        """The scores that one member of the blend would give alone."""
        gains = None if self.gains is None else self.gains[:, [1 + list(self.component_logits).index(name)]]
        return replace(self, logits=self.component_logits[name], component_logits={}, gains=gains)

    @property
    def logit_gains(self) -> Floats:
        """(images, 1): dividing `logits` by these brings every fold to the saved model's scale."""
        return np.ones((self.n, 1), np.float32) if self.gains is None else self.gains[:, :1]

    def to_tensors(self, prefix: str) -> dict[str, Tensor]:
        components = {f"components.{index}": values for index, values in enumerate(self.component_logits.values())}
        return {f"{prefix}.{name}": torch.tensor(values) for name, values in (self._get_arrays() | components).items()}

    @classmethod
    def pop_tensors(cls, tensors: dict[str, Tensor], prefix: str, component_names: list[str], class_count: int) -> Self:
        """The inverse of `to_tensors`. Raises ValueError or KeyError if the tensors are inconsistent."""
        names = [name for name in _ARRAY_FIELDS if name not in _FOLD_FIELDS or f"{prefix}.{name}" in tensors]
        arrays = {name: tensors.pop(f"{prefix}.{name}").numpy() for name in names}
        components = {
            name: tensors.pop(f"{prefix}.components.{index}").numpy() for index, name in enumerate(component_names)
        }
        shape = len(arrays["labels"]), class_count
        has_one_row_count = all(len(values) == shape[0] for values in arrays.values())
        if not has_one_row_count or any(values.shape != shape for values in (arrays["logits"], *components.values())):
            raise ValueError(f"the tensors {prefix}.* do not all describe {shape[0]} images of {class_count} classes")
        return cls(component_logits=components, **arrays)

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: values for name in _ARRAY_FIELDS if (values := getattr(self, name)) is not None}


@dataclass(frozen=True)
class HeldOutScores:
    """All that is needed to choose a threshold and to compute a run's scores, without the images."""

    out_of_fold: RawScores | None  # of training images, with their folds: the only scores that choose anything
    test: RawScores  # empty under cross-validation, where `out_of_fold` is scored instead
    retakes: RawScores  # held-out near-duplicates of training images

    def list_components(self) -> dict[str, list[str]]:
        """The field `held_out` of run.json."""
        return {part: list(getattr(self, part).component_logits) for part in _PARTS}

    def to_tensors(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for part in _PARTS:
            tensors |= getattr(self, part).to_tensors(f"held_out.{part}")
        return tensors

    @classmethod
    def pop_tensors(cls, tensors: dict[str, Tensor], components: dict[str, list[str]], class_count: int) -> Self:
        return cls(
            *(RawScores.pop_tensors(tensors, f"held_out.{part}", components[part], class_count) for part in _PARTS)
        )


def _to_array(values: Tensor) -> Floats:
    return values.detach().float().cpu().numpy()
