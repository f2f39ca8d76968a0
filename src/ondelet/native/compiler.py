"""Compile kernels for this processor, and keep their machine code on disk."""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from ondelet.native import simd
from ondelet.native.threads import NO_FORK

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Kernel:
    """A kernel's compile-time parameters. They and its source files name it in the cache."""

    written_with: ClassVar[tuple[Callable[..., object], ...]] = ()  # code from other files that `emit` calls

    def emit(self, f: simd.Function) -> None:
        raise NotImplementedError


class Compiler:
    """Numba's variables apply: NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another target."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        named = os.environ.get("NUMBA_CPU_NAME")
        self.cpu = named or llvm.get_host_cpu_name()
        features = os.environ.get("NUMBA_CPU_FEATURES", "" if named else llvm.get_host_cpu_features().flatten())
        enabled = features.split(",")
        self.vector_bytes = 64 if "+avx512f" in enabled else 32 if {"+avx", "+avx2"} & set(enabled) else 16
        self.lanes = self.vector_bytes // 4  # of float32
        self.registers = 32 if self.lanes == 16 or llvm.get_process_triple().startswith(("arm", "aarch")) else 16
        processor = llvm.get_process_triple(), self.cpu, features, llvmlite.__version__
        self.folder = _cache_root() / _digest(repr(processor))

        target = llvm.Target.from_triple(llvm.get_process_triple())
        self._machine = target.create_target_machine(self.cpu, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self._addresses: dict[tuple[Kernel, str], int] = {}

    def address(self, kernel: Kernel, dtype: str = "float32") -> int:
        """The kernel as a native function on floats of `dtype`; it stays loaded for the life of the process."""
        if (kernel, dtype) not in self._addresses:
            with NO_FORK:
                if (kernel, dtype) not in self._addresses:
                    self._addresses[kernel, dtype] = self._load(kernel, dtype)
        return self._addresses[kernel, dtype]

    def _load(self, kernel: Kernel, dtype: str) -> int:
        sources = [_source_digest(code.__module__) for code in (simd.Function, kernel, *kernel.written_with)]
        name = "ondelet_" + _digest(repr([kernel, dtype, sources]))
        code = self._read(name) or self._compile(kernel, dtype, name)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address: int = self._engine.get_function_address(name)
        return address

    def _read(self, name: str) -> bytes | None:
        try:
            stored = (self.folder / name).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return code if _checksum(name, code) == checksum else None

    def _compile(self, kernel: Kernel, dtype: str, name: str) -> bytes:
        if not self._addresses:  # so the kernels of a new size add no line
            print(f"ondelet: compiling CPU kernels; they are kept in {self.folder.parent}", file=sys.stderr)
        function = simd.Function(name, 4, self.vector_bytes, dtype)
        kernel.emit(function)
        module = llvm.parse_assembly(function.finish())
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        code: bytes = self._machine.emit_object(module)
        # A cache that cannot be written costs the next process a second, and nothing else.
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as aside:
                Path(aside, name).write_bytes(_checksum(name, code) + code)
                Path(aside, name).replace(self.folder / name)
        return code


@cache
def host_compiler() -> Compiler:
    # Two compilers would be harmless, except that the loser's code is unloaded with it.
    with NO_FORK:
        return _host_compiler()


@cache
def _host_compiler() -> Compiler:
    return Compiler()


def _cache_root() -> Path:
    if chosen := os.environ.get("ONDELET_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "ondelet-kernels")
    return platformdirs.user_cache_path("ondelet") / "kernels"


@cache
def _source_digest(module: str) -> str:
    return _digest(Path(str(sys.modules[module].__file__)).read_text("utf-8"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
