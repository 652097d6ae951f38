"""Input past a limit is refused by a process that has little memory and little time."""

import gzip
import io
import resource
import zipfile

import numpy as np
import openpyxl
import pytest

from support import clean_environment, process

MEMORY, SECONDS = 2**30, 20  # of the processor's time, so that a busy machine changes nothing


def packed(line):
    """Four gigabytes, in members of four megabytes."""
    return gzip.compress(line * (2**22 // len(line))) * 2**10


def workbook(rewrite):
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append([1, "a"])
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, rewrite(old.read(name)) if "sheet1" in name else old.read(name))
    return changed.getvalue()


def wide_rows(sheet):
    row = b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>'
    rows = b"".join(row % (n, n) for n in range(2, 50_000))
    return sheet.replace(b"</sheetData>", rows + b"</sheetData>")


def unplaced_cells(sheet):
    cell = b"<c><v>1</v></c>"
    rows = b'<row>%s</row><row r="1000000">%s</row>' % (cell * 2**14, cell)
    return sheet.replace(b"</sheetData>", rows + b"</sheetData>")


def array_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


CASES = {
    "packed edges": ("edges", lambda: packed(b"1 2\n"), "may unpack to"),
    "packed labels": ("labels", lambda: packed(b"1,a\n"), "at most 268,435,456 bytes"),
    "packed JSON": ("features", lambda: packed(b'{"features": [1]}\n'), "may unpack to"),
    "one long line": ("features", lambda: packed(b"1,"), "a line may have"),
    "too many columns": ("features", lambda: b"1," * 10**6 + b"1\n", "at most"),
    "a packed workbook": ("labels", lambda: workbook(lambda xml: xml.ljust(2**27)), "unpack"),
    "a sparse workbook": ("labels", lambda: workbook(wide_rows), "cells"),
    "cells with no places": ("labels", lambda: workbook(unplaced_cells), "cells"),
    "features that are not there": ("features", lambda: array_header((10**9, 99)), "cut short"),
    "labels that are not there": ("labels", lambda: array_header((10**12,)), "cut short"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


@pytest.mark.system
@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(tmp_path, features, out, case):
    role, content, naming = CASES[case]
    (file := tmp_path / "file").write_bytes(content())
    arguments = {
        "features": ["run", file, out],
        "labels": ["run", features, out, "--labels", file],
        "edges": ["propagate", file, out, "--labels", features],
    }
    one_thread = clean_environment(OMP_NUM_THREADS="1", ARROW_DEFAULT_MEMORY_POOL="system")
    done = process(*arguments[role], preexec_fn=cap, env=one_thread)
    assert (done.returncode, naming in done.stderr) == (2, True), done.stderr[-2000:]
