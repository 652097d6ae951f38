"""What a Graph and a Result have in common: a folder, its manifest, and who frees it."""

from fnmatch import fnmatchcase
from typing import Any, ClassVar, Self

from sslspark.api.runtimes import runtime_for
from sslspark.errors import InputError
from sslspark.inputs import objects, upgrade
from sslspark.inputs.folders import whole
from sslspark.inputs.indexes import RowIndex
from sslspark.runtime.base import Runtime
from sslspark.runtime.tables import Table
from sslspark.store import manifests
from sslspark.store.format import Manifest
from sslspark.store.location import Location, PathLike
from sslspark.store.publish import Destination, Temporary
from sslspark.store.reading import consistent
from sslspark.store.workspace import Workspace, workspaces_of


def destination(
    runtime: Runtime, out: PathLike | None, kind: type[Manifest], overwrite: bool, *inputs: Any
) -> Destination | Temporary:
    """`inputs` that are folders or patterns must not take in the output at their next read."""
    if out is None:
        return Temporary(runtime.workspace())
    location = runtime.locate(out)
    for source in (runtime.locate(each) for each in inputs if objects.is_path(each)):
        if source != location and _reads(source, location):
            raise InputError(
                f"the output must lie outside the input, but {source} would take in {location}. "
                "Put it beside that folder."
            )
    return Destination(location, kind, overwrite, upgrade.manifest)


def _reads(source: Location, out: Location) -> bool:
    """Whether a path, or a pattern, leads to a folder or to one above it. Readers skip `_name`."""
    wanted, names = source.url.split("/"), out.url.split("/")
    if "**" in wanted:
        wanted = wanted[: wanted.index("**")]
    is_above = len(wanted) <= len(names) and all(
        name == pattern or fnmatchcase(name, pattern)
        for name, pattern in zip(names, wanted, strict=False)
    )
    return is_above and not any(name.startswith(("_", ".")) for name in names[len(wanted) :])


def index_of(given: Any) -> RowIndex | None:
    """That of the pandas frame that a Graph or a Result was made from, in this process."""
    return given.index if isinstance(given, Stored) else None


class Stored:
    """`manifest` is what the folder's JSON file holds, and `facts` is the same with types.

    A temporary folder is freed when its owner is closed, or when nothing needs it any more.
    """

    KIND: ClassVar[type[Manifest]]

    def __init__(
        self, runtime: Runtime, folder: Location, *owned: Workspace, index: RowIndex | None = None
    ) -> None:
        self.runtime, self.folder, self.workspaces, self.index = runtime, folder, owned, index
        self.facts: Any = manifests.read(self.KIND, folder)
        self.manifest: dict[str, Any] = manifests.to_plain(self.facts)
        link = getattr(self.facts, "graph", None)
        self._needed = workspaces_of(folder.url, link.path if link else "")

    @classmethod
    @consistent
    def read(cls, spark: Any = None, path: PathLike | None = None) -> Self:
        """Open a folder that `write` or a command made: `read(path)`, or `read(spark, path)`.

        Closing it deletes nothing.

        >>> result.write("kept")
        >>> again = sslspark.Result.read("kept")
        """
        spark, path = (None, spark) if path is None else (spark, path)
        runtime = runtime_for(path, spark=spark)
        stored = cls(runtime, runtime.locate(path))
        whole(stored.facts, stored.folder)
        return stored

    @consistent
    def write(self, path: PathLike, overwrite: bool = False) -> None:
        """Publish a folder, as the commands do: whole or not at all.

        >>> graph.write("graph", overwrite=True)
        """
        runtime = runtime_for(self, path)
        with Destination(runtime.locate(path), self.KIND, overwrite, upgrade.manifest) as out:
            out.begin()
            runtime.copy(self.open_folder, out.staged)
            out.publish()

    @property
    def open_folder(self) -> Location:
        name = type(self).__name__
        if not manifests.is_marked(self.KIND, self.folder) and not self.folder.exists():
            raise InputError(
                f"a {name} must be open while it is used, but this {name.lower()} is closed. "
                "Use it inside its `with` block."
            )
        if manifests.read(self.KIND, self.folder).uid != self.facts.uid:
            raise InputError(
                f"a {name} stands for its folder as it was, but {self.folder} has been replaced "
                f"since. Use the {name} that replaced it, or open it again with {name}.read."
            )
        whole(self.facts, self.folder)
        return self.folder

    def _frame(self, table: Table) -> Any:
        """A Spark DataFrame reads the folder at each use, and may outlive this object."""
        if self.runtime.NAME == "spark":
            for workspace in self._needed:
                workspace.keep()
        return self.runtime.frame(table)

    def close(self) -> None:
        """Free the temporary files. Spark DataFrames taken from this object then stop working.

        >>> sslspark.knn_graph(df).close()
        """
        for workspace in self.workspaces:
            workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.facts.rows:,} rows at {self.folder}>"
