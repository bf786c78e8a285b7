"""Kernels compile once, are never stale, and need no writable install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wapyti

MODEL = b"#mdl#2#1\n#rdr#0/0/0\n#qrk#1\n1:A,\n#qrk#1\n1:u,\n0=0x1p+0\n"
COMPILING = b"Compile kernels"


@pytest.fixture
def start(tmp_path):
    """Starts `dump` from a copy of the package that nothing can be cached in."""
    package = tmp_path / "wapyti"
    shutil.copytree(
        Path(wapyti.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "__pycache__").touch()  # blocks the folder, also for root
    (tmp_path / "model").write_bytes(MODEL)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    command = [sys.executable, "-m", "wapyti", "dump", "model"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda: subprocess.Popen(command, cwd=tmp_path, env=env, **pipes)


def test_first_runs_at_once_compile_for_good_and_edits_are_seen(start, tmp_path):
    firsts = [process.communicate() for process in [start() for _ in range(3)]]
    assert {out for out, _ in firsts} == {b"u\t#\tA\t1.00000\n\n"}
    assert any(COMPILING in log for _, log in firsts)
    assert list((tmp_path / "cache" / "wapyti").glob("*.kernel"))
    assert COMPILING not in start().communicate()[1]

    callee = tmp_path / "wapyti" / "features" / "numbers.py"
    callee.write_text(callee.read_text().replace('b"+-.0', 'b"+-,0').replace("== POINT", "== 46"))
    assert start().communicate()[0] == b"u\t#\tA\t1,00000\n\n"


def test_help_does_not_import_numba():
    code = "import sys; from wapyti.cli.main import main\n"
    code += "main(['--help'], standalone_mode=False); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
