"""Tell plain tensors from those that PyTorch's compilers and transforms pass in their place."""

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual


def untraced(x: Tensor) -> bool:
    """Whether `x` is plain numbers, which no compiler, tracer, forward derivative or `torch.func` is following."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(x) not in (Tensor, torch.nn.Parameter):
        return False
    return torch._C._has_storage(x) and torch.func.debug_unwrap(x) is x and unpack_dual(x).tangent is None


def has_active_modes() -> bool:
    """Whether tracing, `torch.func`, autocast or a mode would change the tensors that this thread makes."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return True
    has_modes = torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack()
    return bool(has_modes) or torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")
