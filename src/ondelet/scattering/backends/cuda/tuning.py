"""Block sizes and warp counts of the Triton kernels. `benchmarks/gpu/sweep.py` times the alternatives."""

from dataclasses import dataclass

import triton


@dataclass(frozen=True)
class LaunchConfig:
    working_bytes: int = 2**30  # per chunk of the batch; exceeded only where one image needs more
    fft_block_size: int = 2048  # complex values per program
    fold_run_length: int = 4  # adjacent columns per field: one 32-byte sector
    gather_block_size: int = 256
    gather_run_length: int = 64
    gather_warps: int = 8
    product_block_rows: int = 64
    product_block_depth: int = 32
    product_warps: int = 4


# The interpreter's time is proportional to the program count, so it takes larger blocks.
_INTERPRETER_CONFIG = LaunchConfig(
    fft_block_size=2**16,
    fold_run_length=128,
    gather_block_size=2**13,
    gather_run_length=2**11,
    product_block_rows=2**11,
)

CONFIG = _INTERPRETER_CONFIG if triton.knobs.runtime.interpret else LaunchConfig()
