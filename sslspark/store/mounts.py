"""What kind of file system a local path lies on. It may be an object store that is mounted there.

Such a mount takes whole files, written once from start to end. It may refuse to append, to seek or
to rename, or it may imitate a rename by copying, which is worse.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
DISKS = r"ext[234]|xfs|btrfs|zfs|f2fs|overlay"
OBJECT_STORES = r"fuse(\.(?!fuse-overlayfs).*)?"  # as gcsfuse, s3fs, blobfuse and Mountpoint are
LARGE_TEMPORARY_FILES = Path("/var/tmp")  # /tmp is often memory


def file_system(path: Path) -> str:
    """Its type, as Linux names it. Empty on other systems."""
    lines = MOUNTS.read_text(errors="surrogateescape").splitlines() if MOUNTS.exists() else []
    types = {Path(_unescaped(point)): kind for _, point, kind, *_ in map(str.split, lines)}
    path = path.resolve()
    return next((types[folder] for folder in (path, *path.parents) if folder in types), "")


def _unescaped(name: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), name)


def is_object_store(path: Path) -> bool:
    return bool(re.fullmatch(OBJECT_STORES, file_system(path)))


def roomiest_disk(near: Path | None) -> Path:
    """Of the temporary folders and `near`, the one on a local disk with the most room."""
    temporary = Path(tempfile.gettempdir())
    folders = [temporary, LARGE_TEMPORARY_FILES]
    if near:
        folders.append(next(folder for folder in (near, *near.parents) if folder.exists()))
    disks = [f for f in folders if os.access(f, os.W_OK) and re.fullmatch(DISKS, file_system(f))]
    first_on_each = {folder.stat().st_dev: folder for folder in reversed(disks)}
    return max(first_on_each.values(), key=lambda f: shutil.disk_usage(f).free, default=temporary)
