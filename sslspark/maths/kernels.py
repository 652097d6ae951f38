"""Loops over rows and edges as machine code, written in Python with explicit vectors.

    @kernel
    def doubled(X, out, *, lanes):
        for i in loop(0, X.shape[0], lanes):
            out[Run(i, lanes)] = 2 * X[Run(i, lanes)]

The function runs once, on symbols, and LLVM compiles what it did for the processor at hand. So
`loop` and `when` happen in the kernel, while a plain `for` or `if` is unrolled beforehand. It is
compiled again for other types of arguments, or other keywords. Nothing checks an index.

Compiling takes hundredths of a second, and so nothing is cached on disk. Numba would take seconds
in each new Spark worker, and its import alone outlasts a small run.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from itertools import count, islice, starmap
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

WHOLE, SHORT, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
DTYPES = "int32", "int64", "float32", "float64"
REALS = {4: ir.FloatType(), 8: ir.DoubleType()}

_FEATURES = binding.get_host_cpu_features()
_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
CACHE_LINE = 64
REGISTERS = 32 if _FEATURES.get("avx512f") or _IS_ARM else 16

_compiling = threading.Lock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)
_code: ir.IRBuilder  # of the kernel that is being compiled


def _operator(whole: str, real: str | None = None) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = _alike(self, other)
        if _is_real(a.type):
            return Value(getattr(_code, str(real))(a, b, flags=["contract"]))
        return Value(getattr(_code, whole)(a, b))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = _alike(self, other)
        return Value((_code.fcmp_ordered if _is_real(a.type) else _code.icmp_signed)(symbol, a, b))

    return apply


class Value:
    """A number or a truth, or a vector of them.

    A number beside a vector fills its lanes, in its type. Otherwise the left operand's type holds.
    """

    def __init__(self, code: ir.Value) -> None:
        self._code = code

    @property
    def code(self) -> ir.Value:
        return self._code

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__ = _operator("sub", "fsub"), _operator("sdiv", "fdiv")
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a kernel's values are not known while it is compiled: use `when`")

    def __abs__(self) -> "Value":
        return _intrinsic("fabs", self.code.type, self.code)

    def astype(self, dtype: Any) -> "Value":
        return Value(_converted(self.code, _shaped(_type_of(dtype), self.code.type)))

    def view(self, dtype: Any) -> "Value":
        return Value(_code.bitcast(self.code, _shaped(_type_of(dtype), self.code.type)))

    def sum(self) -> "Value":
        """Of a vector's lanes, in any order."""
        vector = self.code
        total = _intrinsic(
            "vector.reduce.fadd", vector.type.element, vector.type.element(-0.0), vector
        )
        total.code.fastmath.add("reassoc")
        return total

    def bits(self) -> "Value":
        """A vector of truths as one number, with lane 0 lowest."""
        packed = _code.bitcast(self.code, ir.IntType(self.code.type.count))
        return Value(_code.zext(packed, WHOLE))

    def lowest_bit(self) -> "Value":
        return Value(_code.cttz(self.code, ir.IntType(1)(1)))

    def without_first(self, lanes: int) -> "Value":
        """This vector with so many lanes set to 0."""
        count = self.code.type.count
        kept = ir.VectorType(ir.IntType(1), count)([lane >= lanes for lane in range(count)])
        return where(Value(kept), self, 0)

    def after(self, earlier: "Value") -> "Value":
        """This vector moved up a lane, with the last lane of `earlier` first."""
        count = self.code.type.count
        lanes = ir.VectorType(SHORT, count)(list(range(count - 1, 2 * count - 1)))
        return Value(_code.shuffle_vector(earlier.code, self.code, lanes))


class Variable(Value):
    """A value that a loop changes. `+=` and `set` assign to it."""

    def __init__(self, first: Any) -> None:
        first = _constant(first)
        with _code.goto_entry_block():
            self._place = _code.alloca(first.type)
        self._type = first.type
        _code.store(first, self._place)

    @property
    def code(self) -> ir.Value:
        return _code.load(self._place)

    def set(self, value: Any) -> None:
        _code.store(_converted(_constant(value), self._type), self._place)

    def __iadd__(self, other: Any) -> "Variable":  # type: ignore[misc]
        self.set(self + other)
        return self


class Run(NamedTuple):
    """An index for a vector: so many elements from `first` on."""

    first: Any
    lanes: int


class Array:
    """A C-contiguous array. A whole number that is read from one has 64 bits."""

    def __init__(self, start: ir.Value, dtype: np.dtype, shape: list[Value]) -> None:
        self._start, self.dtype, self.shape = start, dtype, shape

    def row(self, i: Any) -> "Array":
        return Array(self._at(self.shape[1] * i), self.dtype, self.shape[1:])

    def rows_from(self, i: Any) -> "Array":
        return Array(self._at(self.shape[1] * i), self.dtype, self.shape)

    def either(self, condition: Value, other: "Array") -> "Array":
        """This array if the condition holds, and else the other."""
        return Array(
            _code.select(condition.code, self._start, other._start), self.dtype, self.shape
        )

    def prefetch(self, i: Any = 0) -> None:
        """Begin to bring an element into the cache. It need not exist."""
        place = _code.bitcast(self._at(i), BYTE.as_pointer())
        _intrinsic("prefetch", ir.VoidType(), place, SHORT(0), SHORT(3), SHORT(1), of=place.type)

    def __getitem__(self, i: Any) -> Value:
        value = Value(_code.load(self._at(i), align=self.dtype.itemsize))
        return (
            value.astype(np.int64) if self.dtype.kind == "i" and not isinstance(i, Run) else value
        )

    def __setitem__(self, i: Any, value: Any) -> None:
        place = self._at(i)
        _code.store(_converted(_constant(value), place.type.pointee), place, self.dtype.itemsize)

    def _at(self, i: Any) -> ir.Value:
        if not isinstance(i, Run):
            return _code.gep(self._start, [_constant(i)])
        vector = ir.VectorType(_type_of(self.dtype), i.lanes)
        return _code.bitcast(self._at(i.first), vector.as_pointer())


def aligned(size: int, dtype: Any) -> np.ndarray:
    """An empty array whose vectors straddle no line of the cache."""
    room = np.empty(size + CACHE_LINE, dtype)
    return room[-room.ctypes.data % CACHE_LINE // room.itemsize :][:size]


def filled(value: Any, lanes: int, dtype: Any) -> Value:
    return Value(_converted(_constant(value), ir.VectorType(_type_of(dtype), lanes)))


def where(condition: Value, chosen: Any, other: Any) -> Value:
    return Value(_code.select(condition.code, *_alike(chosen, other)))


def least(a: Value, b: Any) -> Value:
    return where(a < b, a, b)


def most(a: Value, b: Any) -> Value:
    return where(a > b, a, b)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with _code.if_then(condition.code):
        yield


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`while condition():`"""
    test, body, after = (_code.append_basic_block() for _ in range(3))
    _code.branch(test)
    _code.position_at_end(test)
    _code.cbranch(condition().code, body, after)
    _code.position_at_end(body)
    yield
    _code.branch(test)
    _code.position_at_end(after)


def loop(start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
    """`range(start, stop, step)`."""
    counter = Variable(start)
    for _ in repeat(lambda: counter < stop):
        yield Value(counter.code)
        counter.set(counter + step)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """It takes arrays, numbers and NamedTuples of them, and runs without the interpreter's lock."""

    @wraps(function)
    def call(*arguments: Any, **constants: Any) -> None:
        arrays: list[np.ndarray] = []
        kinds = _kinds(arguments, arrays)
        with _compiling:
            compiled = _compiled(function, kinds, *constants.items())
        words = [word for array in arrays for word in (array.ctypes.data, *array.shape)]
        compiled((ctypes.c_int64 * len(words))(*words))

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
def _compiled(function: Callable, kinds: tuple, *constants: tuple[str, Any]) -> Any:
    """A C function of one table of words, which has each array's address and then its shape."""
    global _code
    module, signature = ir.Module(), ir.FunctionType(ir.VoidType(), [WHOLE.as_pointer()])
    entry = ir.Function(module, signature, "kernel")
    _code = ir.IRBuilder(entry.append_basic_block())
    words = map(Array(entry.args[0], np.dtype(np.int64), []).__getitem__, count())

    def symbol(kind: Any, parts: Any) -> Any:
        if not isinstance(kind, np.dtype):
            return kind(*starmap(symbol, parts))
        start = _code.inttoptr(next(words).code, _type_of(kind).as_pointer())
        array = Array(start, kind, list(islice(words, parts)))
        return array if parts else array[0]

    function(*starmap(symbol, kinds), **dict(constants))
    _code.ret_void()

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), _FEATURES.flatten(), jit=True
    )
    parsed, passes = binding.parse_assembly(str(module)), binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # puts variables in registers
    passes.run(parsed, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    compiled = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel"))
    compiled.engine = engine  # type: ignore[attr-defined]  # which owns the code
    return compiled


def _type_of(dtype: Any) -> ir.Type:
    dtype = np.dtype(dtype)
    return REALS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)


def _element(kind: ir.Type) -> ir.Type:
    return getattr(kind, "element", kind)


def _shaped(element: ir.Type, like: ir.Type) -> ir.Type:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def _is_real(kind: ir.Type) -> bool:
    return _element(kind) in REALS.values()


def _constant(value: Any) -> ir.Value:
    if isinstance(value, Value):
        return value.code
    return WHOLE(value) if isinstance(value, int) else REALS[8](float(value))


def _alike(*values: Any) -> list[ir.Value]:
    """In the type of the first vector, or else of the first that is no Python number."""
    codes = list(map(_constant, values))
    known = [
        code.type for code, value in zip(codes, values, strict=True) if isinstance(value, Value)
    ]
    kind = max(known or [codes[0].type], key=lambda kind: isinstance(kind, ir.VectorType))
    return [_converted(code, kind) for code in codes]


def _converted(value: ir.Value, kind: ir.Type) -> ir.Value:
    if isinstance(kind, ir.VectorType) and not isinstance(value.type, ir.VectorType):
        first = _code.insert_element(kind(None), _converted(value, kind.element), SHORT(0))
        return _code.shuffle_vector(first, first, ir.VectorType(SHORT, kind.count)(None))
    source, target = _element(value.type), _element(kind)
    if _is_real(target) and not _is_real(source):
        return _code.sitofp(value, kind)
    if _is_real(target):
        return (_code.fpext if target == REALS[8] else _code.fptrunc)(value, kind)
    return (_code.sext if target.width > source.width else _code.trunc)(value, kind)


def _intrinsic(name: str, result: ir.Type, *arguments: ir.Value, of: ir.Type = None) -> Value:
    kind = of or arguments[-1].type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    name = f"llvm.{name}.{lanes}{_element(kind).intrinsic_name}"
    signature = ir.FunctionType(result, [each.type for each in arguments])
    function = _code.module.globals.get(name) or ir.Function(_code.module, signature, name)
    return Value(_code.call(function, arguments))
