"""Declare kernels, and call them as machine code.

Importing numba and waking its cache takes most of a second, which is as long as a whole run on 100 MB. So numba only
compiles: the object code is cached, and later runs load it with llvmlite alone. In return a kernel must

- take only contiguous arrays, numbers, and tuples or named tuples of those, and return an integer or nothing;
- allocate nothing: its caller passes the output and scratch arrays;
- call only `inline` helpers, `table`s, the `primitives`, and scalar functions of `math` and NumPy;
- do without `:=` in a loop's condition, which numba cannot type.

Indexes are not checked unless DOLMAKIT_CHECK_BOUNDS=1 is set, as it is worth doing while you write one.
"""

import ctypes
import functools
import hashlib
import logging
import os
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np

from dolmakit.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
Array = np.ndarray[Any, Any]

CHECK_BOUNDS = os.environ.get("DOLMAKIT_CHECK_BOUNDS") == "1"
ENTRY = "entry"
# numba's calling convention: a status comes back, and the result and any exception are written through pointers.
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)

roles: dict[Callable[..., Any], str] = {}
_engines: list[object] = []  # machine code lives only as long as the engine that loaded it
log = logging.getLogger("dolmakit")


def inline(function: Function) -> Function:
    """A helper that is compiled into each kernel that calls it."""
    roles[function] = "inline"
    return function


def subroutine(function: Function) -> Function:
    """A helper that is compiled once and called: for long ones, which would take seconds to inline twice."""
    roles[function] = "subroutine"
    return function


def table(function: Callable[[], Array]) -> Callable[[int], Any]:
    """A constant array of under 1 MB, made while compiling. In a kernel, `function(i)` is its element i."""
    roles[function] = "table"
    return function  # type: ignore[return-value]


def primitive(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An operation given as LLVM instructions; `emit` gets a builder and then the arguments, arrays as pointers."""
    roles[emit] = "primitive"
    return emit


def kernel(function: Function) -> Function:
    """A function that Python calls and that runs as machine code, compiled once for each set of argument types."""
    compiled: dict[tuple[object, ...], Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        types: list[object] = []
        words: list[int] = []
        _flatten(arguments, types, words)
        signature = tuple(types)
        if signature not in compiled:
            compiled[signature] = _load(_object_code(function, signature, arguments))
        result = (ctypes.c_int64 * 2)()
        address = ctypes.addressof(result)
        if compiled[signature](address, address + 8, struct.pack(f"{len(words)}q", *words)):
            raise IndexError(f"kernel {function.__name__} went out of bounds")
        return int(result[0])

    return call  # type: ignore[return-value]


def _flatten(values: tuple[Any, ...], types: list[object], words: list[int]) -> None:
    """Lay arguments out as 64-bit words, for the compiler's `unpack` to read. An array goes by its address."""
    for value in values:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take contiguous arrays")
            types += value.dtype, value.ndim
            words.append(id(value))
        elif type(value) is int:
            types.append("int")
            words.append(value)
        elif isinstance(value, tuple):
            types.append(getattr(value, "_fields", len(value)))
            _flatten(value, types, words)
        elif isinstance(value, float | np.floating):
            types.append("float")
            words.extend(struct.unpack("q", struct.pack("d", value)))
        else:
            types.append("int")
            words.append(int(value))


def reachable(function: Callable[..., Any]) -> dict[str, Any]:
    """The helpers and constants that a function uses, directly or not, by qualified name."""
    found: dict[str, Any] = {}
    pending: list[Any] = [function]
    while pending:
        user = pending.pop()
        for name in (name for code in _codes(user.__code__) for name in code.co_names):
            value, label = user.__globals__.get(name), f"{user.__module__}.{name}"
            if label in found:
                continue
            if isinstance(value, FunctionType):
                pending.append(value)
            if isinstance(value, FunctionType | int | float | bytes | str | tuple | np.generic | np.ndarray):
                found[label] = value
    return found


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _describe(value: Any) -> object:
    if isinstance(value, FunctionType):
        codes = [(code.co_code, code.co_names, _describe(code.co_consts)) for code in _codes(value.__code__)]
        return roles.get(value), value.__defaults__, codes
    if isinstance(value, tuple):
        return [_describe(item) for item in value if not isinstance(item, CodeType)]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value.tobytes() if isinstance(value, np.ndarray) else value


@functools.cache
def llvm() -> Any:
    """llvmlite's binding, ready to use. Call it before forking workers and they need not load it again."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _processor() -> dict[str, str]:
    return {"cpu": llvm().get_host_cpu_name(), "features": llvm().get_host_cpu_features().flatten()}


def target_machine() -> Any:
    return llvm().Target.from_triple(llvm().get_process_triple()).create_target_machine(**_processor(), opt=3, jit=True)


@functools.cache
def _toolchain() -> object:
    compiler = Path(__file__).with_name("compiler.py").read_bytes()
    return hashlib.sha256(compiler).digest(), sys.version, llvm().llvm_version_info, _processor(), CHECK_BOUNDS


def _object_code(function: Callable[..., Any], signature: object, arguments: tuple[Any, ...]) -> bytes:
    used = {name: _describe(value) for name, value in sorted(reachable(function).items())}
    identity = repr((_describe(function), used, signature, _toolchain())).encode()
    file = cache_folder("kernels") / f"{function.__name__}-{hashlib.sha256(identity).hexdigest()[:24]}.o"
    if code := _cached(file):
        return code

    import filelock

    def build() -> bytes:
        from dolmakit.kernels.compiler import compile_kernel

        return compile_kernel(function, arguments)

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(file.with_suffix(".lock")):  # one worker compiles, and the others wait for it
            if not (code := _cached(file)):
                _announce(file.parent / "announced.lock")
                code = build()
                file.write_bytes(hashlib.sha256(code).digest() + code)
    except OSError as error:
        log.warning("cannot keep compiled code (%s); set DOLMAKIT_CACHE to a folder that you can write to", error)
    return code or build()


@functools.cache
def _announce(path: Path) -> object:
    """Once for all workers: the first to compile holds this lock until it ends."""
    import filelock

    lock = filelock.FileLock(path, blocking=False)
    with suppress(filelock.Timeout):
        lock.acquire()
        log.info("compiling kernels for this machine; this happens only on their first use")
    return lock


def _cached(file: Path) -> bytes | None:
    """The code in a cache file, unless it is absent, damaged or still being written."""
    try:
        content = file.read_bytes()
    except OSError:
        return None
    return content[32:] if hashlib.sha256(content[32:]).digest() == content[:32] else None


def _load(code: bytes) -> Any:
    engine = llvm().create_mcjit_compiler(llvm().parse_assembly(""), target_machine())
    engine.add_object_file(llvm().ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return _PROTOTYPE(engine.get_function_address(ENTRY))
