"""Turn a plan into programs: the sweeps that take one group of planes through the cascade, or back.

This file is the walk over the paths. `images` and `signals` give the sweeps of each step of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ondelet.scattering.backends.cpu import kernels
from ondelet.scattering.backends.cpu.assembler import Assembler, Field, Step
from ondelet.scattering.backends.cpu.operations import Operations
from ondelet.scattering.plan import Stage

Sweeps = list[int]


class Route(NamedTuple):
    """Paths that are computed together: a stage's, through the same few first-order wavelets."""

    stage: Stage
    first: tuple[int, ...]  # wavelets of the first-order stage
    second: int | None = None  # the wavelet of `stage`, if that is of the second order

    @property
    def wavelets(self) -> tuple[int, ...]:
        """Of `stage`, for each path."""
        return self.first if self.second is None else (self.second,) * len(self.first)

    @property
    def channels(self) -> tuple[int, ...]:
        by_first = self.stage.channels if self.second is None else self.stage.channels[:, self.second]
        return tuple(int(by_first[first]) for first in self.first)

    def children(self) -> Iterator["Route"]:
        for child in self.stage.children:
            for second in range(child.wavelets):
                yield Route(child, self.first, second)


def once[T](method: Callable[..., T]) -> Callable[..., T]:
    """Paths share most of their sweeps, so each is encoded the first time only."""

    def remembered(self: Any, *arguments: Hashable) -> T:
        key = (method, *arguments)
        if key not in self.encoded:
            self.encoded[key] = method(self, *arguments)
        result: T = self.encoded[key]
        return result

    return remembered


class Cascade(ABC):
    """The forward transform."""

    def __init__(self, plan: Any, assembler: Assembler) -> None:
        self.plan, self.asm, self.ops = plan, assembler, Operations(assembler)
        self.encoded: dict[Hashable, Any] = {}

    def forward(self, routes: list[Route], order_zero: bool) -> Sweeps:
        """The program for some first-order routes and all below them."""
        sweeps = self.start(order_zero)
        for parent in routes:
            for route in (parent, *parent.children()):
                sweeps += self.paths(route)
        return sweeps

    @abstractmethod
    def share_out(self, parts: int) -> list[list[Route]]:
        """The first-order routes, as `parts` lists of about equal work."""

    @abstractmethod
    def start(self, order_zero: bool) -> Sweeps:
        """Read the input and take its spectrum; with `order_zero`, also write that channel."""

    @abstractmethod
    def paths(self, route: Route) -> Sweeps:
        """Write the route's channels and, if it has children, keep the spectra of its moduli."""

    def normalise(self, staging: Field, size: int) -> int:
        """Bring the `size` bytes of input in `staging` near 1."""
        step = Step(kernels.Normalise(self.asm.columns), kernels.Extent(size), staging, self.scales())
        return self.asm.sweep(1, [step])

    def scales(self) -> Field:
        """One vector, which every strip shares: what each lane's plane was divided by."""
        return replace(self.asm.field("scales", 1, 1, 1), strip=0)


class AdjointCascade(Cascade):
    """The backward pass. Each path is recomputed, so nothing is kept from the forward pass."""

    def adjoint(self, routes: list[Route], order_zero: bool) -> Sweeps:
        """The input's gradient through the paths that `forward` computes."""
        sweeps = self.start_adjoint()
        for route in routes:
            if not route.stage.children:
                sweeps += self.leaf(route)
                continue
            sweeps += self.enter_parent(route)
            for child in route.children():
                sweeps += self.leaf(child)
            sweeps += self.leave_parent(route)
        return sweeps + self.finish_adjoint(order_zero)

    @abstractmethod
    def start_adjoint(self) -> Sweeps:
        """Take the input's spectrum, and clear the gradient of that."""

    @abstractmethod
    def leaf(self, route: Route) -> Sweeps:
        """Add the gradient of the route's channels to that of the spectra above it."""

    @abstractmethod
    def enter_parent(self, route: Route) -> Sweeps:
        """Take the spectra of the route's moduli, and clear the gradient of those."""

    @abstractmethod
    def leave_parent(self, route: Route) -> Sweeps:
        """`leaf`, with what the children have added."""

    @abstractmethod
    def finish_adjoint(self, order_zero: bool) -> Sweeps:
        """Write the input's gradient."""

    def clear(self, field: Field, size: int) -> int:
        return self.asm.sweep(1, [Step(kernels.Clear(), kernels.Extent(size), target=field)])
