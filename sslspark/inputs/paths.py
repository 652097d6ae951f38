"""The files that a path names: a file, a folder, a glob, or a folder of Hive partitions."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from sslspark.errors import InputError
from sslspark.inputs import logs
from sslspark.inputs.footers import is_parquet
from sslspark.store.location import File, Location

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
UNFINISHED = "_temporary"  # where Spark and Hadoop keep a write's attempts
# What a published data set, or Hugging Face's `save_to_disk`, keeps beside its rows.
NOT_ROWS = re.compile(
    r"(readme|licen[cs]e|notice|citation)(\..*)?|.*\.(md|py|ya?ml|png|jpe?g|pdf|lock)"
    r"|(dataset_infos?|dataset_dict|state)\.json|cache-[0-9a-f]{16}.*\.arrow|.*_\$folder\$"
    r"|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)


@dataclass
class Files:
    """`base` is where Hive partitions begin. With a `delta_log`, only that says which are live."""

    name: str
    files: list[File]
    base: Location
    delta_log: list[File] = field(default_factory=list)

    @classmethod
    def at(cls, location: Location) -> "Files":
        matches = location.matches()
        base = location
        while not base.exists() and base.parent != base:
            base = base.parent
        found = list(dict.fromkeys(file for match in matches for file in match.files()))
        files = [file for file in found if _holds_rows(file, location, base)]
        if delta_log := logs.delta_log(location, found):  # a shallow clone has no other files
            return cls(str(location), files, base, delta_log)
        if not files:
            raise InputError(f"a path must name a file, but there is none at {location}. Check it.")
        logs.refuse_tables_with_logs(location, matches, found, files)
        if not (files := logs.committed(files)):
            raise InputError(f"a table must be whole, but no write to {location} has finished.")
        return cls(str(location), files, base)

    @property
    def are_parquet(self) -> bool:
        """A Delta table has other files among them, such as its deletion vectors."""
        return bool(self.delta_log) or is_parquet(self.files[0])

    def stamp(self) -> list:
        """Changes whenever a file does."""
        return [(f.location.url, f.size, f.modified) for f in (*self.files, *self.delta_log)]

    def partitions(self, file: File) -> dict[str, str | None]:
        """The columns that a file's folders give, such as `day=1`, as they are written."""
        folders = file.location.url.removeprefix(self.base.url).split("/")[1:-1]
        if not all("=" in folder for folder in folders):
            return {}
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
        return {name: None if value == HIVE_NULL else value for name, value in pairs}


def _holds_rows(file: File, asked: Location, base: Location) -> bool:
    """A name that is hidden, or not of data, counts only where the path spells it out."""
    url = file.location.url
    spelled = asked.url.removeprefix(base.url).split("/")
    names = [name for name in url.removeprefix(base.url).split("/") if name not in spelled]
    is_aside = any(map(_is_hidden, names)) or any(map(NOT_ROWS.fullmatch, names[-1:]))
    return not is_aside and UNFINISHED not in url.split("/")


def _is_hidden(name: str) -> bool:
    """As Spark and pyarrow have it: markers, checksums and unfinished work."""
    return name[:1] == "." or (name[:1] == "_" and "=" not in name)
