"""Optimizers whose rate is a tensor, so that a captured CUDA graph follows the schedule."""

from typing import Any

import torch
from torch import Tensor, nn

from ondelet.training.network.schedule import Schedule
from ondelet.wavelets.paths import wavelet_angles


class Optimizers:
    def __init__(self, model: nn.Module, schedule: Schedule, low_precision: torch.dtype) -> None:
        learned, kind = [p for p in model.parameters() if p.requires_grad], schedule.optimizer
        self.full_rate, self.rate = schedule.rate, torch.tensor(schedule.rate, device=learned[0].device)
        # Decay would pull every wavelet towards the one with zero angles.
        angles = [p for p in wavelet_angles(model) if p.requires_grad]
        filters = [p for p in learned if p.ndim == 4 and kind == "muon"]
        apart = {id(p) for p in angles + filters}
        self.all: list[torch.optim.Optimizer] = [Muon(filters, self.rate, low_precision)] if filters else []
        others = [p for p in learned if id(p) not in apart]
        for parameters, decay in ((others, schedule.weight_decay), (angles, 0.0)):
            common: dict[str, Any] = {"lr": self.rate, "weight_decay": decay, "fused": True}
            if parameters and kind == "adam":
                self.all.append(torch.optim.Adam(parameters, capturable=self.rate.is_cuda, **common))
            elif parameters:
                self.all.append(torch.optim.SGD(parameters, momentum=0.9, nesterov=kind != "sgd", **common))

    def set_rate_factor(self, factor: float) -> None:
        self.rate.fill_(self.full_rate * factor)

    def step(self) -> None:
        for optimizer in self.all:
            optimizer.step()
            optimizer.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for which, optimizer in enumerate(self.all):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{which}.{index}.{name}": value for name, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for key, value in tensors.items():
            which, index, name = key.split(".")
            optimizer = self.all[int(which)]
            parameter = optimizer.param_groups[0]["params"][int(index)]
            # Fused kernels walk a parameter and its state side by side in memory.
            same_layout = torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else None
            optimizer.state[parameter][name] = value.to(parameter.device) if same_layout is None else same_layout


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, on filters held at unit norm (Jordan et al. 2024).

    PyTorch's own takes only matrices. Every filter here feeds a BatchNorm, so its norm is free, and
    fixing it makes half the rate the relative size of a step.
    """

    def __init__(self, filters: list[nn.Parameter], rate: Tensor, dtype: torch.dtype) -> None:
        super().__init__(filters, {})
        self.rate, self.dtype = rate, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.mul_(0.8).add_(weight.grad)
            direction = weight.grad.add_(momentum, alpha=0.8).permute(0, 2, 3, 1)
            update = _orthogonalize(direction.flatten(1).to(self.dtype)).view(direction.shape).permute(0, 3, 1, 2)
            weight.mul_(len(weight) ** 0.5 / weight.norm()).addcmul_(update, self.rate, value=-0.5)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Newton–Schulz steps push every singular value towards 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T.contiguous() if tall else x
