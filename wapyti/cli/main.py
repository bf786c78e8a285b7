"""The `wapyti` command: choosing a mode, and turning errors into one line and a status."""

import ctypes
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from wapyti import __version__
from wapyti.errors import WapytiError

WAPITI_MODES = ("train", "label", "dump", "update")  # any prefix of these will do
MODES = (*WAPITI_MODES, "eval", "cv", "explain", "audit", "info", "convert", "compile")
BROKEN_PIPE = 128 + 13  # as a shell reports SIGPIPE
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class Modes(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        mode = next((mode for mode in WAPITI_MODES if mode[0] == cmd_name[:1]), "")
        mode = mode if cmd_name and mode.startswith(cmd_name) else cmd_name
        return import_module(f"wapyti.cli.{mode}").command if mode in MODES else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader has gone, as after `| head`; click would exit with 1
            ctx.exit(BROKEN_PIPE)


@click.group("wapyti", cls=Modes, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="wapyti %(version)s")
def main() -> None:
    """Train sequence labelling models, and label with them. Takes Wapiti's commands and files."""


def run() -> None:
    # numba's import makes many objects and no garbage, and BLAS, never used, starts threads.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _tune_heap()
    if isinstance(sys.stderr, io.TextIOWrapper):  # the log is written as the results are
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    status = _status()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # every file is closed; tearing the modules down would only take time


def _tune_heap() -> None:
    """Make glibc reuse small arrays' memory, and map large arrays, which would fragment it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 16 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)


def _status() -> int:
    try:
        # Left to itself on Windows, click would take the ? of --partial for a file's name.
        return main.main(prog_name="wapyti", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort as abort:
        return 128 + getattr(abort.__cause__, "number", signal.SIGINT)  # see console.Stopped
    except (WapytiError, MemoryError, OSError) as error:
        cause = error if isinstance(error, WapytiError | OSError) else f"out of memory. {error}"
        click.echo(f"wapyti: {cause}".encode(errors="backslashreplace"), err=True)
        return 1
