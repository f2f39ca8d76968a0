"""One training step: augment, forward, backward, update. On one GPU it is replayed as a CUDA graph."""

from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ondelet.progress import notice
from ondelet.training.network.distributed import Workers, has_bfloat16
from ondelet.training.network.optimizers import Optimizers
from ondelet.training.network.schedule import Schedule

_STEPS_BEFORE_CAPTURE = 3  # they compile kernels and create the optimizers' state


class TrainingStep:
    def __init__(self, model: nn.Module, schedule: Schedule, class_weights: Tensor, workers: Workers) -> None:
        self.schedule, self.workers, self.bfloat16 = schedule, workers, has_bfloat16(workers.device)
        self.class_weights = class_weights.to(workers.device)
        self.optimizers = Optimizers(model, schedule, torch.bfloat16 if self.bfloat16 else torch.float32)
        self.model = _distribute(model) if workers.size > 1 else model
        self.calls = 0
        self.may_capture = workers.device.type == "cuda" and workers.size == 1
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        """The batch's loss and accuracy, without waiting for the device."""
        self.calls += 1
        if self.may_capture and self.graph is None and self.calls > _STEPS_BEFORE_CAPTURE:
            self._capture(images, labels)
        if self.graph is None:
            return self._run(images, labels)
        self.inputs[0].copy_(images)
        self.inputs[1].copy_(labels)
        self.graph.replay()
        return self.outputs

    def _capture(self, images: Tensor, labels: Tensor) -> None:
        """A capture runs nothing, so after a failed one the same step can be taken in the plain way."""
        graph, self.inputs = torch.cuda.CUDAGraph(), (images.clone(), labels.clone())
        try:
            # The outer stream is restored even if the capture fails to end.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(graph, capture_error_mode="thread_local"),
            ):
                self.outputs = self._run(*self.inputs)
        except RuntimeError as error:
            self.may_capture = False
            self.model.zero_grad()
            notice(f"training goes on without a CUDA graph, as capturing one failed: {str(error).splitlines()[0]}")
        else:
            self.graph = graph

    def _run(self, images: Tensor, labels: Tensor) -> Tensor:
        schedule = self.schedule
        images = schedule.augmentation(images)
        targets = (labels[:, None] == torch.arange(len(self.class_weights), device=labels.device)).float()
        if schedule.mixup:
            share = schedule.mixup * torch.rand(len(images), 1, device=images.device) ** 2
            images = images.lerp(images.roll(1, 0), share[..., None, None])
            targets = targets.lerp(targets.roll(1, 0), share)
        with torch.autocast(images.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            scores = self.model(images).float()
        scores = scores.reshape(-1, *targets.shape)  # a committee's members each have their own loss
        smoothed = targets * (1 - schedule.label_smoothing) + schedule.label_smoothing / targets.shape[1]
        losses = -(scores.log_softmax(2) * smoothed).sum((0, 2))
        loss = (losses * (targets @ self.class_weights)).mean()
        loss.backward()
        self.optimizers.step()
        return torch.stack([loss.detach() / len(scores), (scores.argmax(2) == labels).float().mean()])


def _distribute(model: nn.Module) -> nn.Module:
    """Each process keeps its own BatchNorm statistics until training ends."""
    has_new_name = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
    option: dict[str, Any] = {"forward_sync_buffers" if has_new_name else "broadcast_buffers": False}
    return DistributedDataParallel(model, **option)
