"""What a kernel is written with: values, arrays and loops that emit LLVM code as they are used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

WHOLE, SHORT, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
REALS = {4: ir.FloatType(), 8: ir.DoubleType()}

_builder: ir.IRBuilder


@contextmanager
def writing(function: ir.Function) -> Iterator[None]:
    """All that is done with symbols meanwhile becomes this function's body. One at a time.

    The function gives 0, or 1 if it stopped at an index that was out of range.
    """
    global _builder
    _builder = ir.IRBuilder(function.append_basic_block())
    yield
    _builder.ret(WHOLE(0))


def _operator(whole: str, real: str | None = None) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = _alike(self, other)
        if _is_real(a.type):
            return Value(getattr(_builder, str(real))(a, b, flags=["contract"]))
        return Value(getattr(_builder, whole)(a, b))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = _alike(self, other)
        return Value(
            (_builder.fcmp_ordered if _is_real(a.type) else _builder.icmp_signed)(symbol, a, b)
        )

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

    def __invert__(self) -> "Value":
        return Value(_builder.not_(self.code))

    def sqrt(self) -> "Value":
        return _intrinsic("sqrt", self.code.type, self.code)

    def astype(self, dtype: Any) -> "Value":
        return Value(_converted(self.code, _shaped(_type_of(dtype), self.code.type)))

    def view(self, dtype: Any) -> "Value":
        return Value(_builder.bitcast(self.code, _shaped(_type_of(dtype), self.code.type)))

    def sum(self) -> "Value":
        """Of a vector's lanes, in any order."""
        vector, number = self.code, self.code.type.element
        total = _intrinsic("vector.reduce.fadd", number, number(-0.0), vector)
        total.code.fastmath.add("reassoc")
        return total

    def folded(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """A vector's lanes joined half by half, so in the same order on every processor."""
        count = self.code.type.count
        if count == 1:
            return Value(_builder.extract_element(self.code, SHORT(0)))
        halves = self._lanes(range(count // 2)), self._lanes(range(count // 2, count))
        return join(*halves).folded(join)

    def packed(self) -> "Value":
        """A vector of whole numbers, cut to 16 bits and put two to a lane of 32."""
        pairs = ir.VectorType(SHORT, self.code.type.count // 2)
        return Value(_builder.bitcast(self.astype(np.int16).code, pairs))

    def dot_of_pairs(self, other: "Value") -> "Value":
        """Lane by lane, a₀b₀ + a₁b₁ of two `packed` vectors. On x86 that is one instruction."""
        count = 2 * self.code.type.count
        singles = ir.VectorType(_type_of(np.int16), count)
        a, b = (Value(_builder.bitcast(code, singles)) for code in _alike(self, other))
        products = a.astype(np.int32) * b.astype(np.int32)
        return products._lanes(range(0, count, 2)) + products._lanes(range(1, count, 2))

    def _lanes(self, chosen: range) -> "Value":
        lanes = ir.VectorType(SHORT, len(chosen))(list(chosen))
        return Value(_builder.shuffle_vector(self.code, self.code, lanes))

    def bits(self) -> "Value":
        """A vector of truths as one number, with lane 0 lowest."""
        packed = _builder.bitcast(self.code, ir.IntType(self.code.type.count))
        return Value(_builder.zext(packed, WHOLE))

    def lowest_bit(self) -> "Value":
        return Value(_builder.cttz(self.code, ir.IntType(1)(1)))

    def without_first(self, lanes: int) -> "Value":
        """This vector with so many lanes set to 0."""
        count = self.code.type.count
        kept = ir.VectorType(ir.IntType(1), count)([lane >= lanes for lane in range(count)])
        return where(Value(kept), self, 0)

    def after(self, earlier: "Value") -> "Value":
        """This vector moved up a lane, with the last lane of `earlier` first."""
        count = self.code.type.count
        lanes = ir.VectorType(SHORT, count)(list(range(count - 1, 2 * count - 1)))
        return Value(_builder.shuffle_vector(earlier.code, self.code, lanes))


class Variable(Value):
    """A value that a loop changes. `+=` and `set` assign to it."""

    def __init__(self, first: Any) -> None:
        first = _constant(first)
        with _builder.goto_entry_block():
            self._place = _builder.alloca(first.type)
        self._type = first.type
        _builder.store(first, self._place)

    @property
    def code(self) -> ir.Value:
        return _builder.load(self._place)

    def set(self, value: Any) -> None:
        _builder.store(_converted(_constant(value), self._type), self._place)

    def __iadd__(self, other: Any) -> "Variable":  # type: ignore[misc]
        self.set(self + other)
        return self


class Lanes(NamedTuple):
    """An index for a vector: so many elements from `first` on."""

    first: Any
    size: int


class Array:
    """A C-contiguous array. A whole number that is read from one has 64 bits.

    Given the addresses at which its memory begins and ends, as `bounds`, it checks every access.
    """

    def __init__(
        self, start: ir.Value, dtype: np.dtype, shape: list[Value], bounds: Sequence[Value] = ()
    ) -> None:
        self._start, self.dtype, self.shape, self._bounds = start, dtype, shape, bounds

    @classmethod
    def at(cls, address: Value, dtype: np.dtype, shape: list[Value], is_checked: bool) -> "Array":
        start = _builder.inttoptr(address.code, _type_of(dtype).as_pointer())
        bounds = (address, address + prod(shape, start=dtype.itemsize)) if is_checked else ()
        return cls(start, dtype, shape, bounds)

    def row(self, i: Any) -> "Array":
        return Array(self._at(self.shape[1] * i), self.dtype, self.shape[1:], self._bounds)

    def rows_from(self, i: Any) -> "Array":
        return Array(self._at(self.shape[1] * i), self.dtype, self.shape, self._bounds)

    def either(self, condition: Value, other: "Array") -> "Array":
        """This array if the condition holds, and else the other."""
        start = _builder.select(condition.code, self._start, other._start)
        bounds = [where(condition, *both) for both in zip(self._bounds, other._bounds, strict=True)]
        return Array(start, self.dtype, self.shape, bounds)

    def prefetch(self, i: Any = 0) -> None:
        """Begin to bring an element into the cache. It need not exist."""
        place = _builder.bitcast(self._at(i), BYTE.as_pointer())
        _intrinsic("prefetch", ir.VoidType(), place, SHORT(0), SHORT(3), SHORT(1), of=place.type)

    def padded(self, i: Lanes) -> Value:
        """A vector that begins in this row, with zeros for what lies past its end."""
        self._checked(self.shape[0] - 1)
        place, lanes = self._at(i), Value(ir.VectorType(SHORT, i.size)(list(range(i.size))))
        vector, is_inside = place.type.pointee, lanes < self.shape[0] - i.first
        return _intrinsic("masked.load", vector, place, SHORT(1), is_inside.code, vector(None))

    def __getitem__(self, i: Any) -> Value:
        value = Value(_builder.load(self._checked(i), align=self.dtype.itemsize))
        is_whole_number = self.dtype.kind == "i" and not isinstance(i, Lanes)
        return value.astype(np.int64) if is_whole_number else value

    def __setitem__(self, i: Any, value: Any) -> None:
        place = self._checked(i)
        _builder.store(_converted(_constant(value), place.type.pointee), place, self.dtype.itemsize)

    def _checked(self, i: Any) -> ir.Value:
        place = self._at(i)
        if self._bounds:
            low, high = self._bounds
            size = self.dtype.itemsize * (i.size if isinstance(i, Lanes) else 1)
            address = Value(_builder.ptrtoint(place, WHOLE))
            _require(((address >= low) & (address + size <= high)).code)
        return place

    def _at(self, i: Any) -> ir.Value:
        if not isinstance(i, Lanes):
            return _builder.gep(self._start, [_constant(i)])
        vector = ir.VectorType(_type_of(self.dtype), i.size)
        return _builder.bitcast(self._at(i.first), vector.as_pointer())


def below(i: Value, end: Value) -> Value:
    """An index that may have been stored. The kernel stops unless 0 ≤ i < end."""
    _require(_builder.icmp_unsigned("<", i.code, end.code))
    return i


def extent(starts: Array, i: Value, size: Value) -> tuple[Value, Value]:
    """`starts[i]` and `starts[i + 1]`. The kernel stops unless they ascend from 0 to `size`."""
    end = below(starts[below(i + 1, starts.shape[0])], size + 1)
    return below(starts[i], end + 1), end


def _require(condition: ir.Value) -> None:
    with _builder.if_then(_builder.not_(condition), likely=False):
        _builder.ret(WHOLE(1))


def filled(value: Any, lanes: int, dtype: Any) -> Value:
    return Value(_converted(_constant(value), ir.VectorType(_type_of(dtype), lanes)))


def where(condition: Value, chosen: Any, other: Any) -> Value:
    return Value(_builder.select(condition.code, *_alike(chosen, other)))


def least(a: Value, b: Any) -> Value:
    return where(a < b, a, b)


def most(a: Value, b: Any) -> Value:
    return where(a > b, a, b)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with _builder.if_then(condition.code):
        yield


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`while condition():`"""
    test, body, after = (_builder.append_basic_block() for _ in range(3))
    _builder.branch(test)
    _builder.position_at_end(test)
    _builder.cbranch(condition().code, body, after)
    _builder.position_at_end(body)
    yield
    _builder.branch(test)
    _builder.position_at_end(after)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """`range(start, stop, step)`. One that is known to turn at most once leaves no loop behind."""
    if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
        yield from (Value(WHOLE(only)) for only in range(start, stop, step))
        return
    counter = Variable(start)
    for _ in repeat(lambda: counter < stop):
        yield Value(counter.code)
        counter.set(counter + step)


def across(length: Value, size: int) -> Iterator[tuple[Value, Callable[[Array], Value]]]:
    """Each vector of a row: its first place, and how to read it. The last is filled with zeros."""
    whole = length & -size
    for first in loop(0, whole, size):
        yield first, itemgetter(Lanes(first, size))
    with when(whole < length):
        yield whole, methodcaller("padded", Lanes(whole, size))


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
    known = [value.code.type for value in values if isinstance(value, Value)]
    kind = max(known or [codes[0].type], key=lambda kind: isinstance(kind, ir.VectorType))
    return [_converted(code, kind) for code in codes]


def _converted(value: ir.Value, kind: ir.Type) -> ir.Value:
    if isinstance(kind, ir.VectorType) and not isinstance(value.type, ir.VectorType):
        first = _builder.insert_element(kind(None), _converted(value, kind.element), SHORT(0))
        return _builder.shuffle_vector(first, first, ir.VectorType(SHORT, kind.count)(None))
    source, target = _element(value.type), _element(kind)
    if _is_real(target) and not _is_real(source):
        return _builder.sitofp(value, kind)
    if _is_real(target):
        return (_builder.fpext if target == REALS[8] else _builder.fptrunc)(value, kind)
    return (_builder.sext if target.width > source.width else _builder.trunc)(value, kind)


def _intrinsic(name: str, result: ir.Type, *arguments: ir.Value, of: ir.Type = None) -> Value:
    kind = of or arguments[-1].type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    name = f"llvm.{name}.{lanes}{_element(kind).intrinsic_name}"
    signature = ir.FunctionType(result, [each.type for each in arguments])
    function = _builder.module.globals.get(name) or ir.Function(_builder.module, signature, name)
    return Value(_builder.call(function, arguments))
