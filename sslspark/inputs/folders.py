"""The folders that sslspark wrote, opened."""

import logging
import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from sslspark.errors import InputError
from sslspark.inputs import upgrade
from sslspark.inputs.opening import open_written, written
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.files import read_through
from sslspark.runtime.tables import Table
from sslspark.settings import GraphSettings
from sslspark.store import manifests
from sslspark.store.format import (
    FEATURE,
    FINGERPRINT,
    INNER_GRAPH,
    VERTICES,
    GraphLink,
    GraphManifest,
    Manifest,
    RunManifest,
    ScoredManifest,
)
from sslspark.store.location import Location, is_remote
from sslspark.store.manifests import M
from sslspark.store.workspace import is_temporary

log = logging.getLogger(__name__)


def whole(stored: M, folder: Location) -> M:
    """The folder's manifest in today's format, once its files are seen to be the listed ones."""
    manifest = upgrade.manifest(stored, folder)
    manifests.verify(manifest, folder)
    return manifest


def check_contents(runtime: Runtime, folder: Location, stored: ScoredManifest) -> None:
    """All that opening checks, for a run's graph too. In process, every byte is also read."""
    folders: dict[Location, Manifest] = {folder: whole(stored, folder)}
    if (rows := written(folder).rows) != stored.rows:
        raise manifests.damaged(folder, f"has {rows:,} rows in place of {stored.rows:,}")
    if isinstance(stored, RunManifest):
        run = StoredRun(runtime, folder, stored)
        if stored.graph.path == INNER_GRAPH or any(run.graphs_in_reach()):
            folders[run.graph.folder] = run.graph.manifest
        else:
            log.warning("the run's graph is gone, so it cannot go on: %s", stored.graph.path)
    if runtime.NAME == "embedded":
        paths = (Path(str(at / name)) for at, own in folders.items() for name in own.files)
        with ThreadPoolExecutor(runtime.cores) as pool:
            list(pool.map(read_through, (path for path in paths if path.suffix == ".parquet")))


@dataclass
class StoredGraph:
    runtime: Runtime
    folder: Location
    manifest: GraphManifest

    def __post_init__(self) -> None:
        self.manifest = upgrade.manifest(self.manifest, self.folder)

    @classmethod
    def open(cls, runtime: Runtime, folder: Location) -> "StoredGraph":
        return cls(runtime, folder, whole(manifests.read(GraphManifest, folder), folder))

    def load(self, runtime: Runtime, *kinds: type) -> Messages:
        """Some of its messages, for steps on this runtime."""
        return upgrade.messages(runtime, self.folder, self.manifest, *kinds)

    @property
    def has_features(self) -> bool:
        return self.manifest.source == "features"

    @property
    def id_col(self) -> str:
        return self.manifest.settings["id_col"]

    @property
    def settings(self) -> GraphSettings:
        names = {field.name for field in fields(GraphSettings)}
        return GraphSettings(**{k: v for k, v in self.manifest.settings.items() if k in names})

    @cached_property
    def vertices(self) -> Table:
        """With its columns named as they are stored."""
        return open_written(self.runtime, self.folder / VERTICES)

    @property
    def has_fingerprints(self) -> bool:
        return self.has_features and FINGERPRINT in self.vertices.names

    @property
    def shown_features(self) -> dict[str, str]:
        """The features that `vertices` keeps for sheets, and their names there."""
        stored = {name: FEATURE.format(i) for i, name in enumerate(self.manifest.feature_cols)}
        return stored if FEATURE.format(0) in self.vertices.names else {}

    def link_from(self, run: Location) -> GraphLink:
        """How a run in this folder finds the graph again, whether it moves alone or with it."""
        is_near = self.folder.url.split("/")[:3] == run.url.split("/")[:3]
        relative = posixpath.relpath(f"/{self.folder.url}", f"/{run.url}") if is_near else None
        return GraphLink(self.folder.url, self.manifest.uid, relative)


@dataclass
class StoredRun:
    runtime: Runtime
    folder: Location
    manifest: RunManifest

    def __post_init__(self) -> None:
        self.manifest = upgrade.manifest(self.manifest, self.folder)

    @classmethod
    def open(cls, runtime: Runtime, folder: Location) -> "StoredRun":
        return cls(runtime, folder, whole(manifests.read(RunManifest, folder), folder))

    @property
    def options(self) -> dict[str, Any]:
        """Those that it was given."""
        return self.manifest.options or {}

    @cached_property
    def scored(self) -> Table:
        return upgrade.table(self.runtime, self.folder, self.manifest)

    def ledger(self, scratch: Location) -> Table:
        """Each label and its source. `scratch` is for whatever must first be written down."""

        def graph_rows() -> Table:
            return self.graph.vertices.select(self.graph.manifest.columns)

        return upgrade.ledger(self.runtime, self.folder, self.manifest, graph_rows, scratch)

    @cached_property
    def graph(self) -> StoredGraph:
        link = self.manifest.graph
        for folder in self.graphs_in_reach():
            return StoredGraph.open(self.runtime, folder)
        if link.path == INNER_GRAPH:
            StoredGraph.open(self.runtime, self.folder / INNER_GRAPH)  # which names what it lacks
            raise manifests.damaged(self.folder, f"has another version's {INNER_GRAPH}")
        if is_temporary(self._graph_places()[-1]):
            raise InputError(
                "a result needs its graph, but the graph is closed. Keep it open until you have "
                "finished with the result, or have written it."
            )
        rebuilt = [each for each in self._graph_places() if manifests.find(GraphManifest, each)]
        where = f"{rebuilt[0]} has been built again since" if rebuilt else f"{link.path} is gone"
        raise InputError(
            f"{self.folder} needs the graph that it was made from, but {where}. To carry its "
            f"labels over, propagate from the new graph with --labels {self.folder}."
        )

    def graphs_in_reach(self) -> Iterator[Location]:
        """The folders that hold the very graph that it was made from."""
        for folder in self._graph_places():
            manifest = manifests.find(GraphManifest, folder)
            if manifest and manifest.uid == self.manifest.graph.uid:
                yield folder

    def _graph_places(self) -> list[Location]:
        """Where no relative path leads to it, it may have been put beside the run."""
        link = self.manifest.graph
        if link.path == INNER_GRAPH:
            return [self.folder / INNER_GRAPH]
        near = self.folder
        for name in (link.relative or f"../{posixpath.basename(link.path)}").split("/"):
            near = near.parent if name == ".." else near / name
        is_in_reach = not is_remote(link.path) or self.runtime.NAME == "spark"
        return [near, self.runtime.locate(link.path)] if is_in_reach else [near]
