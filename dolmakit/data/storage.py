"""Files by path or URL. Everything that dolmakit reads or writes goes through here."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from stat import S_ISREG
from typing import IO, Any, NamedTuple, Protocol, cast

from dolmakit.errors import DolmakitError

PARTIAL = ".partial"


class Stamp(NamedTuple):
    """What changes when a file does."""

    size: int
    version: str


class Store(Protocol):
    def open(self, path: str) -> IO[bytes]:
        """A seekable stream of the file's bytes, as stored."""

    def create(self, path: str, *, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
        """A stream whose bytes get the name `path` once the block ends without error, and never otherwise."""

    def stamps(self, paths: Iterable[str]) -> list[Stamp | None]:
        """None for a path that is no file."""

    def is_folder(self, path: str) -> bool: ...

    def walk(self, folder: str, enter: Callable[[str], bool] = ...) -> Iterator[tuple[str, Stamp]]:
        """The files below a folder, by relative path. Paths that `enter` refuses are left out, with all below them."""

    def remove(self, paths: Iterable[str], root: str) -> None:
        """Remove files, and the folders below `root` that this leaves empty."""

    def remove_folder(self, folder: str) -> None: ...

    def remove_partials(self, paths: Iterable[str]) -> None:
        """Clear away what a killed `create` of these files left."""

    def lock(self, path: str) -> AbstractContextManager[None]:
        """Held by one process at a time, and freed when it dies. Raises `Locked` if another has it."""


class Locked(DolmakitError):
    pass


class LocalStore:
    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    @contextmanager
    def create(self, path: str, *, durable: bool = True) -> Iterator[IO[bytes]]:
        folder = os.path.dirname(path)
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, f".dolmakit-{os.urandom(8).hex()}{PARTIAL}")
        try:
            with open(partial, "wb") as stream:
                yield stream
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            os.replace(partial, path)
        except BaseException as error:
            with suppress(OSError):
                os.unlink(partial)
            if isinstance(error, OSError) and error.filename in (None, partial):
                error.filename = path
            raise

    def stamps(self, paths: Iterable[str]) -> list[Stamp | None]:
        return list(map(_file_stamp, paths))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def walk(self, folder: str, enter: Callable[[str], bool] = lambda path: True) -> Iterator[tuple[str, Stamp]]:
        pending = [""] if os.path.isdir(folder) else []
        while pending:
            prefix = pending.pop()
            with os.scandir(os.path.join(folder, prefix)) as entries:
                for entry in entries:
                    if not enter(prefix + entry.name):
                        continue
                    if entry.is_dir():
                        pending.append(f"{prefix}{entry.name}/")
                    else:
                        yield prefix + entry.name, _stamp(entry.stat())

    def remove(self, paths: Iterable[str], root: str) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)
            with suppress(OSError):
                while (path := os.path.dirname(path)).startswith(root + "/"):
                    os.rmdir(path)

    def remove_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def remove_partials(self, paths: Iterable[str]) -> None:
        for folder in set(map(os.path.dirname, paths)):
            found = self.walk(folder, lambda name: name.startswith(".dolmakit-") and name.endswith(PARTIAL))
            self.remove([f"{folder}/{name}" for name, _ in found], folder)

    @contextmanager
    def lock(self, path: str) -> Iterator[None]:
        """Not filelock's: every command locks, and importing that would slow each by a tenth of its start-up."""
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            deadline = time.monotonic() + 0.5  # the workers of a killed run take a moment to notice
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise Locked(path) from None
                    time.sleep(0.02)
            yield


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, str(status.st_mtime_ns))


def _file_stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return _stamp(status) if S_ISREG(status.st_mode) else None


def stamp_of(stream: Any) -> Stamp:
    """Of the file that is open. An object in a store is read at one version throughout."""
    return getattr(stream.raw, "stamp", None) or _stamp(os.fstat(stream.fileno()))


def changed(path: str) -> DolmakitError:
    return DolmakitError(f"{path}: the file changed during the run; run again")


def is_url(path: str) -> bool:
    return "://" in path


def store(path: str) -> Store:
    if is_url(path):
        from dolmakit.data.remote import store_for

        return store_for(path.partition("://")[0], os.getpid())
    return LocalStore()


def by_store(paths: Iterable[str]) -> list[tuple[Store, list[str]]]:
    """Paths in groups, one for this machine and one for each bucket."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault("/".join(path.split("/", 3)[:3]) if is_url(path) else "", []).append(path)
    return [(store(own[0]), own) for own in groups.values()]


def stamps(paths: Iterable[str]) -> list[Stamp | None]:
    paths = list(paths)
    found = {path: stamp for one, own in by_store(paths) for path, stamp in zip(own, one.stamps(own), strict=True)}
    return [found[path] for path in paths]


def remove_partials(paths: Iterable[str]) -> None:
    for one, own in by_store(paths):
        one.remove_partials(own)


def open_file(path: str) -> IO[bytes]:
    return store(path).open(path)


def create(path: str, *, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
    return store(path).create(path, durable=durable)


def read_bytes(path: str) -> bytes:
    with open_file(path) as stream:
        return stream.read()


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as stream:
        stream.write(content)


def stamp(path: str) -> Stamp | None:
    return store(path).stamps([path])[0]


def real(path: str) -> str:
    """With links followed, so that two names of one file are equal."""
    return path if is_url(path) else os.path.realpath(path).rstrip("/")


def concatenate(sources: Iterable[str], path: str) -> None:
    with create(path) as target:
        for source in sources:
            with open_file(source) as stream:
                shutil.copyfileobj(stream, target, 1 << 20)


def digest(path: str, algorithm: Any) -> str:
    with open_file(path) as stream:
        return hashlib.file_digest(cast(Any, stream), algorithm).hexdigest()
