"""From a transform and the size of its input to a plan. The latest plans are kept."""

import json
import os
from functools import lru_cache

from ondelet.scattering.plan import Plan
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.framing import frame
from ondelet.scattering.signals.plan import Plan1D
from ondelet.scattering.signals.transform import KYMATIO_0_3, Transform1D
from ondelet.scattering.transform import Transform

KEPT_PLANS = 16


def make_plan(transform: Transform | Transform1D, *size: int) -> Plan:
    """The plan for images of (height, width), or for signals of (length,)."""
    if isinstance(transform, Transform1D):
        return _kept_plan(Plan1D, transform, frame(transform, *size).size)
    return _kept_plan(Plan2D, transform, *size)


def output_shape(transform: Transform | Transform1D, *size: int) -> tuple[int, ...]:
    """Of one plane's coefficients, as the back ends give them. An image's sides may be symbolic."""
    if isinstance(transform, Transform1D):
        return frame(transform, int(size[0])).output_shape
    return transform.output_shape(*size)


@lru_cache(maxsize=256)
def parse_transform(text: str) -> Transform | Transform1D:
    """The inverse of `to_json`."""
    fields = json.loads(text)
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = tuple(value)
    if "Q" not in fields:
        return Transform(**fields)
    fields.setdefault("normalization", KYMATIO_0_3)  # the scale of pickles and exports that predate this field
    return Transform1D(**fields)


def forget_plans() -> None:
    _kept_plan.cache_clear()


@lru_cache(maxsize=KEPT_PLANS)
def _kept_plan(kind: type[Plan], *arguments: object) -> Plan:
    return kind(*arguments)  # type: ignore[arg-type]


if hasattr(os, "register_at_fork"):
    # Another thread may be in the middle of building a table, and would never finish it in the child.
    os.register_at_fork(after_in_child=forget_plans)
