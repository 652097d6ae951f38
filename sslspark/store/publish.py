"""Write beside the destination, and put the result in place only when it is whole.

.NAME.sslspark/      the work folder, which one run holds at a time
    lock             which it is held by
    fingerprint      of the input and settings that the work belongs to
    scratch/         saved steps and rounds
    staged/          the new result
    journal          present while a publish of several steps is under way
    old              in such a publish, the old result, or a mark that its objects are gone
"""

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from hashlib import sha256
from typing import Any, Self

from sslspark import __version__
from sslspark.errors import InputError, some
from sslspark.store import manifests, reading
from sslspark.store.format import GRAPH_FILE, JOURNAL, RUN_FILE, WORK_FOLDER, Manifest
from sslspark.store.location import LOCK, Busy, Location
from sslspark.store.workspace import Workspace

log = logging.getLogger(__name__)


def refuse_inside_output(location: Location) -> None:
    if any((location.parent / name).exists() for name in (RUN_FILE, GRAPH_FILE)):
        raise InputError(
            f"an output must hold only its own files, but {location} would lie inside one. "
            "Put it beside that folder."
        )


class Destination:
    """Holds OUT against other runs. Work is kept after a failure that a second try may survive."""

    owned: tuple[Workspace, ...] = ()

    def __init__(
        self,
        out: Location,
        kind: type[Manifest],
        overwrite: bool,
        upgrade: manifests.Upgrade = lambda stored, _: stored,
    ) -> None:
        """`upgrade` tells which of an older folder's files are sslspark's own."""
        if out.parent == out:
            raise InputError(
                f"the output must be a folder of its own, but it is {out}. Add a name."
            )
        refuse_inside_output(out)
        self.out, self.kind, self.overwrite = out, kind, overwrite
        self._upgrade = upgrade
        self.work = out.parent / WORK_FOLDER.format(out.name)
        self.scratch, self.staged = self.work / "scratch", self.work / "staged"
        self._journal, self._fingerprint = self.work / JOURNAL, self.work / "fingerprint"
        self._old = self.work / "old"
        self._begun = self._cleared = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._remove_work)
            try:
                self._held = stack.enter_context(self.work.locked())
            except Busy:
                raise InputError(
                    f"one run at a time may write {self.out}, but another is writing it now. "
                    "Wait for that one, or close it if it is a session, or choose another output."
                ) from None
            except (PermissionError, NotADirectoryError, FileExistsError) as error:
                raise InputError(
                    f"the folder above the output must be writable, but {self.out.parent} is not "
                    f"({error.strerror}). Choose another output."
                ) from None
            stack.push(self._clear_up)
            if self._journal.exists():
                log.info("finishing an interrupted publish of %s", self.out)
                self._roll_forward()
            reading.recheck()
            self._refuse_unless_replaceable()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def _clear_up(self, kind: type[BaseException] | None, *_: object) -> None:
        """Empty the work folder, unless a second try could go on from it."""
        resumable = self._journal.exists() or self._fingerprint.exists()
        refused = kind is not None and issubclass(kind, InputError) and self._begun
        if (kind is None or refused or not resumable) and self._held():
            self._fingerprint.delete()
            for entry in self.work.children():
                if entry.name != LOCK:
                    entry.delete()
            self._cleared = True

    def _remove_work(self) -> None:
        """Last of all, since on NFS a folder cannot go while its lock is open."""
        if self._cleared:
            self.work.prune()

    def _refuse_unless_replaceable(self) -> None:
        if not self.out.exists():
            return
        if not self.overwrite:
            raise InputError(
                f"the output must be new, but {self.out} exists. "
                "Choose another name, or add --overwrite."
            )
        rule = f"only what {self.kind.MADE_BY} wrote may be replaced, but {self.out}"
        is_empty = self.out.is_folder() and not self.out.children()
        if not (is_empty or manifests.find(self.kind, self.out)):
            raise InputError(f"{rule} is something else. Choose another name.")
        if strangers := manifests.strangers(self.kind, self.out, self._upgrade):
            raise InputError(f"{rule} also holds {some(strangers)}. Move those out first.")

    def begin(self, job: object = None) -> None:
        """Keep an earlier try's work only if it was for this same job."""
        self._begun = True
        described = json.dumps([__version__, job], sort_keys=True, default=str)
        fingerprint = sha256(described.encode()).hexdigest()
        earlier = self._fingerprint.read().decode() if self._fingerprint.exists() else None
        if job is None or earlier != fingerprint:
            if earlier:
                log.info("the input or the settings differ from an earlier try's: starting afresh")
            self._fingerprint.delete()
            self.scratch.delete()
        self.staged.delete()
        if job is not None:
            self._fingerprint.write(fingerprint)

    def publish(self, keep: Sequence[str] = ()) -> None:
        """Replace OUT with the staged folder. The entries of OUT named in `keep` stay."""
        reading.confirm()
        if not self._held():
            raise OSError(f"another run took over {self.out} while this one was stalled")
        keep = [*keep, *self._strays(keep)]
        if self.work.renames_atomically:
            for name in keep:
                (self.out / name).copy_to(self.staged / name)
            if not self.out.exists():
                self.staged.move_to(self.out)
                return
            if self.staged.exchange(self.out):
                return
        # It takes several steps, so the journal lets another run finish them.
        self._old.delete()
        self._journal.write(json.dumps(keep))
        self._roll_forward()

    def _strays(self, keep: Sequence[str]) -> list[str]:
        """Files that someone has put into OUT during the run. They stay there."""
        if self.out.exists() and not self.out.is_folder():
            raise OSError(f"a file has appeared at {self.out}. Move it, and run this again.")
        found = manifests.strangers(self.kind, self.out, self._upgrade)
        strays = [name for name in found if name.split("/")[0] not in keep]
        if clashes := [name for name in strays if (self.staged / name).exists()]:
            raise OSError(
                f"{some(clashes)} appeared in {self.out} during the run. "
                "Move it, and run this again."
            )
        if strays:
            log.warning("%s appeared in %s during the run, and stays", some(strays), self.out)
        return strays

    def _roll_forward(self) -> None:
        """Every step can be repeated, so the next run finishes a publish that was cut short."""
        if not self.work.renames_atomically:
            self._replace_objects(json.loads(self._journal.read()))
        elif self.staged.exists():
            if self.out.exists():
                self.out.move_to(self._old)
            self.staged.move_to(self.out)
        self._fingerprint.delete()
        self._journal.delete()
        self._old.delete()

    def _replace_objects(self, keep: list[str]) -> None:
        """The manifest goes first and comes back last, so it never marks a mixture."""
        marks = {RUN_FILE, GRAPH_FILE}
        if not self._old.exists():
            old = [file.location for file in self.out.files()] if self.out.exists() else []
            for file in sorted(old, key=lambda file: (file.name not in marks, len(file.url))):
                name = file.url.removeprefix(f"{self.out.url}/")
                if name not in keep and name.split("/")[0] not in keep:
                    file.delete()
            self._old.write("")
        files = [file.location for file in self.staged.files()] if self.staged.exists() else []
        for file in sorted(files, key=lambda file: (file.name in marks, -len(file.url))):
            target = self.out / file.url.removeprefix(f"{self.staged.url}/")
            target.delete()
            file.move_to(target)


class Temporary:
    """A destination in a workspace, which whoever is given the result then owns."""

    def __init__(self, workspace: Workspace) -> None:
        self.owned = (workspace,)
        self.scratch = workspace.location / "scratch"
        self.out = self.staged = workspace.location / "out"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.owned[0].close()

    def begin(self, job: object = None) -> None:
        """There is no earlier try."""

    def publish(self, keep: Sequence[str] = ()) -> None:
        self.scratch.delete()
