"""Modes, help, statuses, progress bars and shell completion."""

import fcntl
import os
import pty
import struct
import termios
import time
from contextlib import suppress

import click
import pytest
from commands import TRAIN, call, spawn, start

from wapyti import __version__
from wapyti.cli.console import BAR_DELAY
from wapyti.cli.main import MODES
from wapyti.errors import FileError, OptionError


@pytest.mark.parametrize("mode", ["d", "du", "dump"])
def test_a_prefix_names_a_mode(mode, small_model):
    assert b"\t#\tO\t" in call(mode, small_model).out


@pytest.mark.parametrize("mode", ["", "dumps", "dx", "e"])
def test_other_names_do_not(mode):
    with pytest.raises(click.UsageError):
        call(mode)


def test_options_may_follow_files_and_the_last_wins(small_model):
    out = call("label", "-n", 5, "-", "-l", "--model", small_model, "-n", 1, stdin=b"met\n").out
    assert out == b"O\n\n"


@pytest.mark.parametrize("mode", MODES)
def test_help_and_version(mode, capsys):
    call(mode, "-h")
    call(mode, "--version")
    out = capsys.readouterr().out
    assert "--quiet" in out and out.endswith(f"wapyti {__version__}\n")


def test_help_succeeds_without_loading_numpy():
    done = spawn("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and b"label" in done.stdout
    assert b"click" in done.stderr and b"numpy" not in done.stderr


def test_a_refusal_is_one_line_of_utf8(tmp_path):
    done = spawn("dump", tmp_path / "caf\udce9")
    assert done.returncode == 1
    assert done.stderr.decode().endswith("\\udce9: cannot read: No such file or directory\n")


def test_bad_usage_has_status_2():
    done = spawn("label")
    assert done.returncode == 2 and b"--model" in done.stderr


def test_inputs_that_cannot_be_read(small_model, tmp_path):
    with pytest.raises(OptionError, match="only one input"):
        call("label", "-m", "-")
    with pytest.raises(FileError, match="cannot read: Is a directory"):
        call("label", "-m", small_model, tmp_path)


def test_quiet_silences_the_log(small_model):
    for args in (["dump"], ["label", "-m"], ["update", "-m"]):
        assert call(*args, small_model).log.endswith("* Done\n")
        assert call(*args, small_model, "-q").log == ""


def log_of_a_slow_job(model, terminal, *flags):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    if terminal:
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with start("label", "-m", model, *flags, stderr=theirs, bufsize=0) as process:
        os.close(theirs)
        process.stdin.write(TRAIN)
        process.stdout.read(1)
        time.sleep(BAR_DELAY + 0.1)
        process.communicate(TRAIN)
    log = b""
    with open(ours, "rb", 0) as file, suppress(OSError):  # a terminal's way to end
        while part := file.read(4096):
            log += part
    return log


def test_a_bar_shows_only_on_a_terminal(small_model):
    assert b"B/s" in log_of_a_slow_job(small_model, True)
    assert log_of_a_slow_job(small_model, True, "-q") == b""
    assert b"\r" not in log_of_a_slow_job(small_model, False)


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        ("wapyti la", b"plain,label"),
        ("wapyti label --nb", b"plain,--nbest"),
        ("wapyti d x", b"file"),
    ],
)
def test_shell_completion(words, offer):
    request = {"_WAPYTI_COMPLETE": "bash_complete", "COMP_WORDS": words}
    done = spawn(env=os.environ | request | {"COMP_CWORD": str(words.count(" "))})
    assert done.returncode == 0 and done.stdout.startswith(offer)
