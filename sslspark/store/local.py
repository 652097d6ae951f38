"""Locations on the driver's own file system."""

import ctypes
import errno
import fcntl
import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sslspark.store.lease import lease
from sslspark.store.location import LOCK, Busy, File, Location, PathLike

AT_FDCWD, SWAP = -100, 2  # RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS are both 2
NFS_REMNANT = ".nfs"
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class LocalLocation(Location):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.url = f"file://{self.path}"

    @classmethod
    def at(cls, path: PathLike) -> "LocalLocation":
        """From a path as the user typed it."""
        return cls(Path(re.sub("^file:(//)?", "", os.fspath(path))).expanduser().resolve())

    def __truediv__(self, name: str) -> "LocalLocation":
        return LocalLocation(self.path / name)

    @property
    def parent(self) -> "LocalLocation":
        return LocalLocation(self.path.parent)

    @property
    def renames_atomically(self) -> bool:
        return True

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def children(self) -> list["LocalLocation"]:
        return [LocalLocation(p) for p in sorted(self.path.iterdir())] if self.is_folder() else []

    def matches(self) -> list["LocalLocation"]:
        found = [self.path] if self.exists() else sorted(glob.glob(str(self.path), recursive=True))
        return [LocalLocation(path) for path in found]

    def files(self) -> list[File]:
        if self.is_folder():
            children = (each for each in self.children() if not each.name.startswith(NFS_REMNANT))
            return [file for child in children for file in child.files()]
        status = self.path.stat()
        return [File(self, status.st_size, status.st_mtime_ns)]

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def write(self, content: str | bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{self.name}.{os.getpid()}")
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self) -> None:
        if self.is_folder() and not self.path.is_symlink():
            # NFS keeps a deleted file under another name while it is open, and so its folder.
            shutil.rmtree(self.path, ignore_errors=True)
            for entry in self.path.rglob("*"):
                if not entry.name.startswith(NFS_REMNANT) and not entry.is_dir():
                    entry.unlink()  # which raises whatever kept it
        else:
            self.path.unlink(missing_ok=True)

    def prune(self) -> None:
        found = list(os.walk(self.path, topdown=False))
        if all(name.startswith(NFS_REMNANT) for _, _, names in found for name in names):
            with suppress(OSError):
                for folder, _, _ in found:
                    os.rmdir(folder)

    def move_to(self, target: "LocalLocation") -> None:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.rename(target.path)

    def copy_to(self, target: "LocalLocation") -> None:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        if self.is_folder():
            shutil.copytree(self.path, target.path, copy_function=_link)
        else:
            _link(str(self.path), str(target.path))

    def exchange(self, other: "LocalLocation") -> bool:
        libc = ctypes.CDLL(None)
        first, second = bytes(self.path), bytes(other.path)
        if hasattr(libc, "renameat2"):
            return bool(libc.renameat2(AT_FDCWD, first, AT_FDCWD, second, SWAP) == 0)
        return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, SWAP) == 0

    @contextmanager
    def locked(self) -> Iterator[Callable[[], bool]]:
        """The kernel frees the lock of a run that is killed. Some mounts have no such locks."""
        lock = self.path / LOCK
        if not lock.is_dir():
            self.path.mkdir(parents=True, exist_ok=True)
            with _flocked(lock) as held:
                if held:
                    yield held
                    return
        with lease(self / LOCK) as held:
            yield held


@contextmanager
def _flocked(path: Path) -> Iterator[Callable[[], bool] | None]:
    """None if the file system has no locks."""

    def held() -> bool:
        return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())

    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        except (BlockingIOError, FileNotFoundError):
            raise Busy from None
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            is_locked = False
        if not held():  # its last holder was just clearing up
            raise Busy
        try:
            yield held if is_locked else None
        finally:
            if held():
                path.unlink()


def _link(source: str, target: str) -> None:
    """Stored files never change, so a hard link is as good as a copy, and takes no space."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
