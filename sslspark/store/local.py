"""Locations on the driver's own file system."""

import ctypes
import errno
import fcntl
import glob
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sslspark.store import mounts
from sslspark.store.lease import lease
from sslspark.store.location import LOCK, Busy, File, Location, PathLike

AT_FDCWD, SWAP = -100, 2  # RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS are both 2
NFS_REMNANT = ".nfs"
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
NO_RENAMES = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV)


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
        """Of a folder that may be written. Not every mount says what it is, so this also tries."""
        if mounts.is_object_store(self.path):
            return False
        trial = self / f"trial-{uuid.uuid4().hex}"
        (trial.path / "before").mkdir(parents=True)
        try:
            return _renamed(trial.path / "before", trial.path / "after")
        finally:
            trial.delete()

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
            found = []
            for child in children:
                with suppress(FileNotFoundError):  # a draft, which its writer has just renamed
                    found += child.files()
            return found
        status = self.path.stat()
        return [File(self, status.st_size, status.st_mtime_ns)]

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def write(self, content: str | bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{self.name}.{uuid.uuid4().hex[:8]}")
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            LocalLocation(draft).move_to(self)
        finally:
            draft.unlink(missing_ok=True)

    def write_durably(self, content: bytes, drafts: "LocalLocation") -> None:
        """It is on the disk when this returns. Its draft lies where no reader looks."""
        drafts.path.mkdir(parents=True, exist_ok=True)
        with (draft := drafts / self.name).path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.move_to(self)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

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
        """Where nothing can be renamed, a file at a time. A manifest sorts first, so goes first."""
        target.path.parent.mkdir(parents=True, exist_ok=True)
        if _renamed(self.path, target.path):
            return
        if self.is_folder():
            for child in self.children():
                child.move_to(target / child.name)
        else:
            shutil.copyfile(self.path, target.path)
        self.delete()

    def copy_to(self, target: "LocalLocation") -> None:
        """Stored files never change, so a hard link is as good as a copy, and takes no space."""
        if self.is_folder():
            target.path.mkdir(parents=True)
            for child in self.children():
                child.copy_to(target / child.name)
            return
        target.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(self.path, target.path)
        except OSError:
            shutil.copyfile(self.path, target.path)

    def exchange(self, other: "LocalLocation") -> bool:
        libc = ctypes.CDLL(None)
        first, second = bytes(self.path), bytes(other.path)
        if hasattr(libc, "renameat2"):
            return bool(libc.renameat2(AT_FDCWD, first, AT_FDCWD, second, SWAP) == 0)
        return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, SWAP) == 0

    @contextmanager
    def locked(self) -> Iterator[Callable[[], bool]]:
        """The kernel frees the lock of a run that is killed.

        Some mounts have no such locks, and those of an object store bind only this machine.
        """
        lock = self.path / LOCK
        if not (lock.is_dir() or mounts.is_object_store(self.path)):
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
            file = stack.enter_context(path.open("w"))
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


def _renamed(source: Path, target: Path) -> bool:
    """False if the file system cannot do that."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno not in NO_RENAMES:
            raise
        return False
    return True
