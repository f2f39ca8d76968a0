"""What a run keeps of its training images, so that it never scores itself on them, their retakes or their groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.groups import hash_names
from ondelet.data.name_groups.inference import infer_name_groups
from ondelet.data.name_groups.matching import GroupExemplars
from ondelet.data.name_groups.spans import NameRule, NameSpan
from ondelet.data.retakes.search import RetakeFinder, Signatures

_SIGNATURE_ARRAYS = "retakes.signs", "retakes.labels", "retakes.roughness"
_EXEMPLAR_ARRAYS = "name_groups.rule", "name_groups.key_hashes", "name_groups.labels", "name_groups.descriptors"


class Overlap(NamedTuple):
    """For each new image."""

    is_retake: NDArray[np.bool_]  # or an exact copy
    is_copy: NDArray[np.bool_]
    in_training_group: NDArray[np.bool_]
    has_reused_name: NDArray[np.bool_]  # that of an inferred training group, which the images do not confirm


@dataclass(frozen=True)
class TrainingImages:
    hashes: NDArray[np.int64]  # sorted: of each image's pixels, and of each group's name that DATA gave
    signatures: Signatures | None = None
    exemplars: GroupExemplars | None = None  # where the groups were inferred from file names

    @classmethod
    def of(cls, data: Dataset) -> Self:
        given_names = set() if data.name_rule else {sample.group for sample in data.samples} - {""}
        hashes = np.unique(np.concatenate([data.info.fingerprints, hash_names(given_names)]))
        signatures = None
        if full := data.signatures:
            signatures = Signatures.from_signs(full.side, full.packed_signs(), full.labels, full.roughness)
        return cls(hashes, signatures, GroupExemplars.select(data, data.name_rule) if data.name_rule else None)

    @classmethod
    def pop_tensors(cls, tensors: dict[str, Tensor], retake_side: int | None) -> Self:
        """Restore from the entries that `to_tensors` wrote, and remove those from `tensors`."""
        signatures, exemplars = None, None
        if retake_side is not None:
            signatures = Signatures.from_signs(retake_side, *(tensors.pop(name).numpy() for name in _SIGNATURE_ARRAYS))
        if _EXEMPLAR_ARRAYS[0] in tensors:
            rule, *columns = (tensors.pop(name).numpy() for name in _EXEMPLAR_ARRAYS)
            *span, is_per_class = rule.tolist()
            exemplars = GroupExemplars(NameRule(NameSpan(*span), bool(is_per_class)), *columns)
        return cls(tensors.pop("trained_on").numpy(), signatures, exemplars)

    def to_tensors(self) -> dict[str, Tensor]:
        arrays: dict[str, NDArray[Any]] = {"trained_on": self.hashes}
        if signatures := self.signatures:
            columns = signatures.packed_signs(), signatures.labels, signatures.roughness
            arrays.update(zip(_SIGNATURE_ARRAYS, columns, strict=True))
        if exemplars := self.exemplars:
            rule = np.array([*exemplars.rule.span, exemplars.rule.is_per_class], np.int64)
            rows = exemplars.key_hashes, exemplars.labels, exemplars.descriptors
            arrays.update(zip(_EXEMPLAR_ARRAYS, (rule, *rows), strict=True))
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def has_group(self, name: str) -> bool:
        """Whether DATA gave a training group this name."""
        (name_hash,) = hash_names([name])
        return bool(self.hashes.take(self.hashes.searchsorted(name_hash), mode="clip") == name_hash)

    def compare(self, data: Dataset, find_retakes: bool = True, infer_groups: bool = True) -> tuple[Dataset, Overlap]:
        """The new images with their own groups found, and how each relates to the training images."""
        is_copy = np.isin(data.info.fingerprints, self.hashes)
        in_training_group = np.isin(hash_names(sample.group for sample in data.samples), self.hashes)
        has_reused_name = np.zeros(len(data), bool)
        if infer_groups and self.exemplars:
            is_match = self.exemplars.match_names(data) & ~is_copy
            if is_match.any() and self.exemplars.confirm_matches(data.take(np.flatnonzero(is_match))):
                in_training_group |= is_match
            else:
                has_reused_name = is_match

        is_retake = is_copy
        if find_retakes and self.signatures is not None:
            finder = RetakeFinder(data.samples, data.labels, self.signatures.side)
            is_retake = is_copy | finder.retakes_of(self.signatures)
            data = data.with_retakes_grouped(finder)
        if infer_groups:
            data = infer_name_groups(data)
        is_linked = np.isin(data.groups, data.groups[is_retake | in_training_group])
        return data, Overlap(is_linked & ~in_training_group, is_copy, in_training_group, has_reused_name & ~is_linked)
