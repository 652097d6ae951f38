"""Loops over rows and edges as machine code, written in Python with explicit vectors.

    @kernel
    def doubled(X, out, *, lanes):
        for i in loop(0, X.shape[0], lanes):
            out[Lanes(i, lanes)] = 2 * X[Lanes(i, lanes)]

The function runs once, on `symbols`, and LLVM compiles what it did for the processor at hand. So
`loop` and `when` happen in the kernel, while a plain `for` or `if` is unrolled beforehand. It is
compiled again for other types of arguments, or other keywords.

An index that may come from a stored file goes through `below` or `extent`, which stop the kernel.
No other is checked, unless SSLSPARK_BOUNDS_CHECKS is set, as it is for some of the tests.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from functools import cache, wraps
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np
from llvmlite import binding, ir

from sslspark.maths.symbols import WHOLE, Array, Value, writing

DTYPES = tuple(map(np.dtype, ("int32", "int64", "float32", "float64")))
CHECKS_BOUNDS = bool(os.environ.get("SSLSPARK_BOUNDS_CHECKS"))

_FEATURES = binding.get_host_cpu_features()
_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
CACHE_LINE = 64
REGISTERS = 32 if _FEATURES.get("avx512f") or _IS_ARM else 16

_compiling = threading.Lock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that begin at a line of the cache."""
    size = shape if isinstance(shape, int) else prod(shape)
    room = np.zeros(size + CACHE_LINE, dtype)
    return room[-room.ctypes.data % CACHE_LINE // room.itemsize :][:size].reshape(shape)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """It takes arrays, numbers and NamedTuples of them, and runs without the interpreter's lock."""

    @wraps(function)
    def call(*arguments: Any, **constants: Any) -> None:
        arrays: list[np.ndarray] = []
        kinds = _kinds(arguments, arrays)
        with _compiling:
            compiled = _compiled(function, kinds, CHECKS_BOUNDS, *constants.items())
        words = [word for array in arrays for word in (array.ctypes.data, *array.shape)]
        if compiled((ctypes.c_int64 * len(words))(*words)):
            raise IndexError(
                f"an index is out of range in the kernel {function.__name__}. A stored graph or "
                "run may be damaged: copy it again, or make it again."
            )

    return call


def _kinds(arguments: tuple, arrays: list[np.ndarray]) -> tuple:
    """The type of each argument, with its dimensions or its fields. Its arrays join the list."""
    kinds: list[tuple] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            kinds.append((type(argument), _kinds(argument, arrays)))
            continue
        arrays.append(array := np.asarray(argument))
        if not (array.flags.c_contiguous and array.dtype in DTYPES):
            raise ValueError(f"a kernel needs contiguous arrays of one of {DTYPES}: {array.dtype}")
        kinds.append((array.dtype, array.ndim))
    return tuple(kinds)


@cache
def _compiled(
    function: Callable, kinds: tuple, is_checked: bool, *constants: tuple[str, Any]
) -> Any:
    """A C function of one table of words, which has each array's address and then its shape."""
    module, signature = ir.Module(), ir.FunctionType(WHOLE, [WHOLE.as_pointer()])
    entry = ir.Function(module, signature, "kernel")
    with writing(entry):
        table = Array(entry.args[0], np.dtype(np.int64), [])
        words = (table[place] for place in count())
        function(*_symbols(kinds, words, is_checked), **dict(constants))
    return _loaded(module)


def _symbols(kinds: tuple, words: Iterator[Value], is_checked: bool) -> Iterator[Any]:
    for kind, parts in kinds:
        if isinstance(kind, np.dtype):
            array = Array.at(next(words), kind, list(islice(words, parts)), is_checked)
            yield array if parts else array[0]
        else:
            yield kind(*_symbols(parts, words, is_checked))


def _loaded(module: ir.Module) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), _FEATURES.flatten(), jit=True
    )
    parsed = binding.parse_assembly(str(module))
    _put_variables_in_registers(parsed, machine)
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
    compiled = signature(engine.get_function_address("kernel"))
    compiled.engine = engine  # type: ignore[attr-defined]  # which owns the code
    return compiled


def _put_variables_in_registers(module: Any, machine: Any) -> None:
    """Numba 0.61 pins llvmlite 0.44, which has this pass only in its older manager."""
    if binding.llvm_version_info[0] <= 15:
        passes = binding.create_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module)
    else:
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
