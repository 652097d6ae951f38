"""Locations on HDFS and object stores, through the session's Hadoop and its credentials."""

import copy
import errno
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from sslspark.store.lease import lease
from sslspark.store.location import LOCK, File, Location

ATOMIC_RENAME = {"hdfs", "viewfs", "webhdfs", "swebhdfs", "file"}
# Azure renames a folder in one step only with a hierarchical namespace. Its connector reports
# access control lists on just those accounts.
ATOMIC_WITH_NAMESPACE, HAS_NAMESPACE = {"abfs", "abfss"}, "fs.capability.acls"
ERROR_NUMBERS = {
    "AccessControlException": errno.EACCES,
    "AccessDeniedException": errno.EACCES,
    "FileNotFoundException": errno.ENOENT,
    "ParentNotDirectoryException": errno.ENOTDIR,
}
READ_BYTES = 2**18  # each read is a call to the JVM


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Java's exceptions as a local file would raise them, without their stack traces."""
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        number = ERROR_NUMBERS.get(cause.getClass().getSimpleName(), errno.EIO)
        message = (cause.getMessage() or cause.toString()).split("\n")[0]
        if "is not a directory" in message:  # which HDFS reports as a lack of access
            number = errno.ENOTDIR
        raise OSError(number, message) from error


class _Stream(io.RawIOBase):
    """Hadoop's input stream, as a Python file."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        self._stream.seek(self._position)
        data = self._stream.readNBytes(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()


class HadoopLocation(Location):
    def __init__(self, spark: SparkSession, path: str) -> None:
        session: Any = spark
        self._jvm = session._jvm
        self._settings = session._jsparkSession.sessionState().newHadoopConf()
        unqualified = self._jvm.org.apache.hadoop.fs.Path(path)
        self._fs = unqualified.getFileSystem(self._settings)
        self._bind(self._fs.makeQualified(unqualified))

    def _bind(self, path: Any) -> None:
        self._path, self.url = path, path.toString().rstrip("/")

    def _at(self, path: Any) -> "HadoopLocation":
        other = copy.copy(self)
        other._bind(path)
        return other

    def __truediv__(self, name: str) -> "HadoopLocation":
        return self._at(self._jvm.org.apache.hadoop.fs.Path(f"{self.url}/{name}"))

    @property
    def parent(self) -> "HadoopLocation":
        return self._at(self._path.getParent() or self._path)

    @property
    def renames_atomically(self) -> bool:
        scheme = self.url.split(":")[0]
        if scheme in ATOMIC_WITH_NAMESPACE:
            return bool(self._fs.hasPathCapability(self._path, HAS_NAMESPACE))
        return scheme in ATOMIC_RENAME

    def exists(self) -> bool:
        with suppress(NotADirectoryError), _as_os_errors():
            return bool(self._fs.exists(self._path))
        return False

    def is_folder(self) -> bool:
        with suppress(NotADirectoryError), _as_os_errors():
            return bool(self._fs.isDirectory(self._path))
        return False

    @_as_os_errors()
    def children(self) -> list["HadoopLocation"]:
        return self._sorted(self._fs.listStatus(self._path)) if self.is_folder() else []

    @_as_os_errors()
    def matches(self) -> list["HadoopLocation"]:
        return [self] if self.exists() else self._sorted(self._fs.globStatus(self._path) or [])

    def _sorted(self, statuses: Any) -> list["HadoopLocation"]:
        return sorted((self._at(status.getPath()) for status in statuses), key=str)

    @_as_os_errors()
    def files(self) -> list[File]:
        found, listing = [], self._fs.listFiles(self._path, True)
        while listing.hasNext():
            status = listing.next()
            location = self._at(status.getPath())
            found.append(File(location, status.getLen(), status.getModificationTime()))
        return sorted(found, key=lambda file: file.location.url)

    @_as_os_errors()
    def open(self) -> BinaryIO:
        size = self._fs.getFileStatus(self._path).getLen()
        return io.BufferedReader(_Stream(self._fs.open(self._path), size), READ_BYTES)

    @_as_os_errors()
    def write(self, content: str | bytes) -> None:
        """An object appears whole. A file does not, so it is written under another name."""
        draft = self.parent / f".{self.name}.draft" if self.renames_atomically else self
        stream = self._fs.create(draft._path, True)
        stream.write(bytearray(content.encode() if isinstance(content, str) else content))
        stream.close()
        if draft != self:
            self.delete()
            draft.move_to(self)

    @_as_os_errors()
    def delete(self) -> None:
        self._fs.delete(self._path, True)

    def prune(self) -> None:
        with suppress(OSError), _as_os_errors():  # which a folder that is not empty raises
            if not self.files():
                for folder in self.children():
                    folder.prune()
                self._fs.delete(self._path, False)

    @_as_os_errors()
    def move_to(self, target: "HadoopLocation") -> None:
        self._fs.mkdirs(target.parent._path)
        if not self._fs.rename(self._path, target._path):
            raise OSError(f"could not move {self} to {target}")

    @_as_os_errors()
    def copy_to(self, target: "HadoopLocation") -> None:
        file_util = self._jvm.org.apache.hadoop.fs.FileUtil
        file_util.copy(self._fs, self._path, target._fs, target._path, False, self._settings)

    def locked(self) -> AbstractContextManager[Callable[[], bool]]:
        return lease(self / LOCK)
