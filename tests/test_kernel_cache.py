"""Stored kernels: built once, never stale or damaged, and run without numba."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wapyti
from wapyti.compiled import cache, fingerprint, machine
from wapyti.compiled.jit import kernel

MODEL = b"#mdl#2#1\n#rdr#0/0/0\n#qrk#1\n1:A,\n#qrk#1\n1:u,\n0=0x1p+0\n"
COMPILING = b"Compile kernels"


@pytest.fixture
def start(tmp_path):
    """Starts `dump` from a copy of the package, with an empty cache folder."""
    package = tmp_path / "wapyti"
    shutil.copytree(
        Path(wapyti.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "model").write_bytes(MODEL)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env["XDG_CACHE_HOME"] = env["TMPDIR"] = str(tmp_path / "cache")
    command = [sys.executable, "-m", "wapyti", "dump", "model"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda: subprocess.Popen(command, cwd=tmp_path, env=env, **pipes)


def test_first_runs_at_once_compile_for_good_and_edits_are_seen(start, tmp_path):
    firsts = [process.communicate() for process in [start() for _ in range(3)]]
    assert {out for out, _ in firsts} == {b"u\t#\tA\t1.00000\n\n"}
    assert any(COMPILING in log for _, log in firsts)
    assert list((tmp_path / "cache" / "wapyti").glob("*.kernel"))
    assert not list((tmp_path / "wapyti").rglob("*.kernel"))
    assert COMPILING not in start().communicate()[1]

    callee = tmp_path / "wapyti" / "features" / "numbers.py"
    callee.write_text(callee.read_text().replace('b"+-.0', 'b"+-,0').replace("== POINT", "== 46"))
    assert start().communicate()[0] == b"u\t#\tA\t1,00000\n\n"


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, in a process that has loaded no kernel but the bridge."""
    kernel(double)(1)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_entries", {})
    monkeypatch.setattr(cache, "_contents", {})
    return tmp_path / "wapyti"


@pytest.mark.parametrize(
    "damage", [lambda x: x[:-40] + b"\xff" * 40, lambda x: x[: len(x) // 2], lambda x: b""]
)
def test_a_damaged_kernel_is_compiled_again(folder, damage):
    assert kernel(double)(4) == 8
    (path,) = folder.glob("*.kernel")
    path.write_bytes(damaged := damage(path.read_bytes()))
    cache._entries.clear()
    assert kernel(double)(5) == 10 and path.read_bytes() != damaged


def test_a_kernel_under_another_name_is_not_run(folder):
    kernel(double)(4), kernel(double)(0.5)
    first, second = folder.glob("*.kernel")
    first.write_bytes(second.read_bytes())
    cache._entries.clear()
    assert (kernel(double)(4), kernel(double)(0.5)) == (8, 1.0)


def test_a_folder_that_cannot_be_written_costs_only_time(folder):
    folder.touch()  # blocks the folder, also for root
    assert kernel(double)(4) == 8


def test_the_least_recently_used_kernels_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25_000)
    folder.mkdir()
    for age in range(5):
        (folder / f"old-{age}.kernel").write_bytes(bytes(10_000))
        os.utime(folder / f"old-{age}.kernel", (1e9 - age, 1e9 - age))
    kernel(double)(4)
    assert sorted(path.name[:5] for path in folder.glob("*.kernel")) == ["doubl", "old-0", "old-1"]


def test_kept_kernels_are_readable_by_all(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_site_folder", lambda: tmp_path / "site")
    mask = os.umask(0o077)
    try:
        kernel(double)(4)
        assert cache.keep_kernels() == [folder, tmp_path / "site"]
    finally:
        os.umask(mask)
    for path in [*folder.glob("*.kernel"), *(tmp_path / "site").iterdir()]:
        assert path.stat().st_mode & 0o044 == 0o044 and path.parent.stat().st_mode & 0o055 == 0o055


def test_compile_reaches_every_kernel():
    code = """if True:
        import gc, importlib, pkgutil, wapyti
        from wapyti.cli.main import main
        from wapyti.compiled.jit import Kernel
        main(["compile"], standalone_mode=False)
        for module in pkgutil.walk_packages(wapyti.__path__, "wapyti."):
            if "__main__" not in module.name and "build" not in module.name:
                importlib.import_module(module.name)
        print(*(x.__name__ for x in gc.get_objects() if isinstance(x, Kernel) and not x._plans))
    """
    env = os.environ | {"NUMBA_CACHE_DIR": str(next(cache.folders()).parent)}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).split() == []


@pytest.mark.parametrize("change", ["processor", "llvmlite", "NUMBA_OPT", "bounds"])
def test_the_name_covers_the_machine_and_the_compiler(change, monkeypatch):
    before = fingerprint._toolchain.__wrapped__()
    triple, name, features = machine.processor()
    if change == "processor":
        monkeypatch.setattr(fingerprint, "processor", lambda: (triple, name, features + ",+more"))
    elif change == "llvmlite":
        monkeypatch.setattr(fingerprint.llvmlite, "__version__", "0.0")
    elif change == "bounds":
        monkeypatch.setattr(fingerprint, "CHECKED", not machine.CHECKED)
    else:
        monkeypatch.setenv("NUMBA_OPT", "1")
    assert fingerprint._toolchain.__wrapped__() != before


def test_no_variable_asks_for_instructions_that_the_host_lacks(monkeypatch):
    lacking = next(x for x, has in machine.llvm.get_host_cpu_features().items() if not has)
    monkeypatch.setenv("NUMBA_CPU_FEATURES", f"+{lacking}")
    features = machine.processor.__wrapped__()[2].split(",")
    assert features.index(f"-{lacking}") > features.index(f"+{lacking}")  # the last one counts


def test_a_warm_call_does_not_import_numba(small_model):
    code = f"import sys, wapyti; print(wapyti.load({str(small_model)!r}).label([['Ada']]))\n"
    code += "sys.exit('numba' in sys.modules)"
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True) for _ in range(2)]
    assert (runs[1].returncode, runs[1].stdout) == (0, b"['B-who']\n")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_warm_command_imports_sparingly_and_restores_the_mode(small_model):
    code = "import sys; from wapyti.cli.main import main\n"
    code += f"main(['label', '-l', '-m', {str(small_model)!r}], standalone_mode=False)\n"
    code += "print(sys.get_lazy_imports(), {'numba', 'traceback', 'zipfile'} & set(sys.modules))"
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", code], input=b"Ada\n", capture_output=True)
    assert done.stdout == b"B-who\n\nnormal set()\n"


def test_help_does_not_import_numpy():
    code = "import sys; from wapyti.cli.main import main\n"
    code += "main(['--help'], standalone_mode=False); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
