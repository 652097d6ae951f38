import subprocess
import sys
import zipfile

import pytest

from support import ROOT, clean_environment

pytestmark = pytest.mark.system


def test_a_wheel_runs_the_demo_from_any_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = [ROOT / "sslspark/py.typed", *(ROOT / "sslspark/page").rglob("*.[cjh]*")]
        assert {str(path.relative_to(ROOT)) for path in shipped if path.suffix != ".pyc"} <= set(
            wheel.namelist()
        )
        wheel.extractall(tmp_path / "site")
    options = {"cwd": tmp_path, "env": clean_environment(PYTHONPATH=str(tmp_path / "site"))}
    code = "import sslspark.cli.main as m; print(m.__file__); m.main(['demo'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert "accuracy 9" in done.stdout, done.stderr
