"""Running the command line, in this process or in its own, and a tiny job to run it on."""

import io
import logging
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stderr
from typing import NamedTuple

from wapyti.cli.console import KILLS
from wapyti.cli.main import main

PROGRAM = [sys.executable, "-m", "wapyti"]
PATTERNS = b'u:w=%X[0,0]\nu:before=%x[-1,0]\n*:cap=%t[0,0,"^\\u"]\nb\n'
TRAIN = 3 * (
    b"Ada B-who\nByron I-who\nleft O\nBath B-where\n\n"
    b"we O\nmet O\nAda B-who\nin O\nNew B-where\nYork I-where\n\n"
    b"Bath B-where\nsuits O\nByron B-who\n\n"
)


class Output(NamedTuple):
    out: bytes
    log: str
    status: int = 0


def call(*args, stdin=b""):
    """Run a command in this process. A refusal comes as its exception."""
    log, logger = io.StringIO(), logging.getLogger("wapyti")
    with ExitStack() as undo:
        for name in ("handlers", "propagate"):
            undo.callback(setattr, logger, name, getattr(logger, name))
        undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        for number in (signal.SIGINT, *KILLS):
            undo.callback(signal.signal, number, signal.getsignal(number))
        source, out = (undo.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        source.write(stdin)
        source.seek(0)
        for descriptor, file in enumerate((source, out)):
            saved = os.dup(descriptor)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(file.fileno(), descriptor)
        undo.enter_context(redirect_stderr(log))
        status = main.main(list(map(str, args)), standalone_mode=False)
        out.seek(0)
        return Output(out.read(), log.getvalue(), status or 0)


def start(*args, **options):
    """A process of its own, on pipes unless told otherwise."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PROGRAM, *map(str, args)], **(pipes | options))


def spawn(*args, stdin=b"", **options):
    """Run a process to its end. Whatever its status, it must not have crashed."""
    with start(*args, **options) as process:
        try:
            out, log = process.communicate(stdin, timeout=300)
        finally:
            process.kill()
    assert b"Traceback" not in log, log.decode()
    return subprocess.CompletedProcess(args, process.returncode, out, log)


def model_text(patterns, labels, observations, weights, kind=2, me=0, last_column=0):
    """A model file. `weights` maps Wapiti's indices to values."""

    def listed(items):
        return b"".join(b"%d:%s,\n" % (len(item), item) for item in items)

    return b"".join(
        [
            b"#mdl#%d#%d\n#rdr#%d/%d/%d\n" % (kind, len(weights), len(patterns), last_column, me),
            listed(patterns),
            *(b"#qrk#%d\n%s" % (len(names), listed(names)) for names in (labels, observations)),
            *(b"%d=%s\n" % (i, float(weights[i]).hex().encode()) for i in sorted(weights)),
        ]
    )
