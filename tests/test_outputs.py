"""An output appears whole or not at all, wherever it is sent and whatever happens meanwhile."""

import errno
import os
import resource
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import PATTERNS, TRAIN, call, spawn, start

from wapyti.errors import DataError, FileError

OLD_DUMP = b"u:old\t#\tO\t1.00000\n\n"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def dump(small_model):
    return call("dump", small_model).out


@pytest.mark.usefixtures("dump")  # the kernels are cached before files are limited
def test_a_full_disk_keeps_the_old_file(small_model, put, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = spawn("dump", small_model, put("out", OLD_DUMP), preexec_fn=limit)
    assert done.returncode == 1 and b"out: cannot write" in done.stderr
    assert b"Done" not in done.stderr and contents(tmp_path) == {"out": OLD_DUMP}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_an_error(small_model):
    with open("/dev/full", "wb") as full:
        done = spawn("dump", small_model, stdout=full)
    assert done.returncode == 1 and b"<stdout>: cannot write: No space" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_mid_write_keeps_the_old_file(number, small_model, put, tmp_path):
    def listen():  # the test run may have been started with it ignored
        signal.signal(number, signal.SIG_DFL)

    with start("label", "-m", small_model, "-", put("out", b"O\n\n"), preexec_fn=listen) as process:
        process.stdin.write(TRAIN)
        process.stdin.flush()
        for line in process.stderr:  # the trial of the output is over by then
            if b"Label sequences" in line:
                break
        while sum(map(len, contents(tmp_path).values())) <= 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert b"Traceback" not in process.stderr.read()
    assert contents(tmp_path) == {"out": b"O\n\n"}


def test_a_failed_run_leaves_no_file(small_model, tmp_path, monkeypatch):
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", 100)
    with pytest.raises(DataError, match="columns needed"):
        call("label", "-cm", small_model, "-", tmp_path / "out", stdin=TRAIN * 9 + b"short\n")
    assert contents(tmp_path) == {}


def test_a_reader_that_leaves_is_no_error_to_report(small_model, put):
    with start("label", "-qm", small_model, put("d", TRAIN * 9000)) as process:
        assert process.stdout.readline() == b"Ada B-who\tB-who\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_closed_standard_streams_do_not_cost_the_output(small_model, dump, tmp_path):
    done = spawn("dump", small_model, tmp_path / "out", preexec_fn=lambda: os.closerange(0, 3))
    assert done.returncode == 0 and contents(tmp_path) == {"out": dump}


def test_fifos_are_read_and_written_in_place(small_model, dump, tmp_path):
    source, sink = tmp_path / "in", tmp_path / "out"
    os.mkfifo(source)
    os.mkfifo(sink)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(source.write_bytes, small_model.read_bytes())
        received = pool.submit(sink.read_bytes)
        call("dump", source, sink)
    assert received.result() == dump and sink.is_fifo()


def test_a_link_and_the_permissions_survive(small_model, dump, put, tmp_path):
    target, link = put("target", OLD_DUMP), tmp_path / "link"
    target.chmod(0o640)
    link.symlink_to("target")
    call("dump", small_model, link)
    assert link.is_symlink() and contents(tmp_path) == {"link": dump, "target": dump}
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_stdout_by_any_name(name, small_model, dump):
    assert call("dump", small_model, name).out == dump


def test_a_descriptor_opened_to_append_is_appended_to(small_model, dump, put):
    path = put("log", b"old\n")
    with path.open("ab") as file:
        call("dump", small_model, f"/dev/fd/{file.fileno()}")
    assert path.read_bytes() == b"old\n" + dump


def test_a_file_may_be_labelled_or_updated_in_place(small_model, put):
    data, model = put("d", TRAIN), put("m", small_model.read_bytes())
    call("label", "-m", model, data, data)
    assert data.read_bytes() == call("label", "-m", model, stdin=TRAIN).out
    call("update", "-m", model, "-", model, stdin=b"b O O 42")
    assert b"b\tO\tO\t42.00000" in call("dump", model).out


@pytest.mark.parametrize("name", ["missing/out", ".", "new/"])
def test_a_bad_output_is_refused_before_any_reading(name, tmp_path):
    with pytest.raises(FileError, match="cannot write"):
        call("dump", "-", f"{tmp_path}/{name}", stdin=b"not a model")


@pytest.mark.parametrize("mode", ["train", "cv"])
def test_a_model_does_not_replace_data(mode, put):
    rows = b"".join(b"a A\n%d B\n\n" % i for i in range(8))
    arguments = mode, "-p", put("p", b"u:%x[0,0]\n"), put("train", rows)
    with pytest.raises(FileError, match="not a model"):
        call(*arguments, test := put("test", rows[:-9]))
    assert test.read_bytes() == rows[:-9]
    model = put("model", b"")
    for _ in range(2):  # an empty file is replaced, and so is a model
        call(*arguments, model)
    assert model.read_bytes().startswith(b"#mdl#")


def test_an_output_replaces_only_its_own_kind(small_model, dump, put):
    tabs, patterns = TRAIN.replace(b" ", b"\t"), put("p", PATTERNS)
    data, words = put("data", tabs), put("words", b"Ada\nleft\n\n")
    train, label = ("train", "-p", patterns, data), ("label", "-m", small_model)
    model, more = small_model.read_bytes(), tabs.replace(b"Ada", b"Eve")
    for args, content in [
        (train, dump),
        ((*train, "--sstate"), model),
        ((*train, "--plot"), b"notes\n"),
        (("dump", small_model), model),
        (("dump", small_model), b"but\tx\ty\t1\nto\tx\ty\t2\n\n"),
        (("update", "-m", small_model, "-"), dump),
        ((*label, data), model),
        ((*label, data), TRAIN),
        ((*label, data), more),
        ((*label, data), tabs),
        ((*label, put("spaced", b"Ada cap\nleft low\n")), b"Ada\tcap\tB-who\nleft\tlow\tO\n\n"),
        ((*label, "-l", words), b"we\nmet\n\n"),
        ((*label, "--json", words), b'{"tokens": ["a"], "labels": ["O"]}\n'),
    ]:
        with pytest.raises(FileError, match=r"old\.png: the output would replace"):
            call(*args, old := put("old.png", content))
        assert old.read_bytes() == content
    for flag in ("-l", "--json"):
        with pytest.raises(FileError, match="would replace its input"):
            call(*label, flag, data, data)


def test_label_replaces_its_output_whatever_it_was_asked_before(small_model, put):
    other = put("m", call("train", "-p", put("p", PATTERNS), stdin=TRAIN.lower()).out)
    first, second, out = put("a", TRAIN), put("b", TRAIN[10:]), put("out", b"")
    noted = put("c", b"Ada\n# x\n\n# y\n")
    for model, data, *flags in [
        *[(small_model, first, *flags) for flags in ([], ["-l"], ["-s"], ["--json"], ["-n", 2])],
        (small_model, second),
        (small_model, first),
        (small_model, put("d", b"Ada\nleft\n")),
        (small_model, put("e", b"we\n")),
        *2 * [(small_model, put("long", b"Byron\n" * 9000), "--json")],
        (other, first),
        (other, first, "-l"),
        (small_model, first, "-l"),
        *2 * [(small_model, noted, "--skip", "^#")],
        *2 * [(small_model, put("f", b"# x\nAda\n"), "--skip", "^#", "-s")],
    ]:
        call("label", "-m", model, *flags, data, out)
        assert out.read_bytes() == call("label", "-m", model, *flags, data).out


def test_gold_that_looks_like_an_output_is_kept(small_model, put, tmp_path):
    words, right = put("words", b"Ada\nleft\n\n"), b"Ada\tB-where\nleft\tO\n\n"
    gold, kept = put("gold", right), tmp_path / "gold~"
    assert "gold~" in call("label", "-m", small_model, words, gold).log
    assert "gold~" not in call("label", "-m", small_model, words, gold).log
    assert kept.read_bytes() == right != gold.read_bytes()
    kept.unlink()
    gold.write_bytes(right)  # an output that was corrected by hand
    call("label", "-m", small_model, words, gold)
    assert kept.read_bytes() == right


def test_an_untouched_output_is_replaced_without_a_copy(small_model, put, tmp_path):
    words = put("words", b"Ada\nleft\n\n")
    try:
        os.setxattr(words, "user.test", b"")
    except (OSError, AttributeError):
        pytest.skip("needs extended attributes")
    for flags in [], ["-l"], ["-s"]:
        call("label", "-m", small_model, *flags, words, tmp_path / "out")
    assert set(contents(tmp_path)) == {"words", "out"}


def busy(*_):
    raise OSError(errno.EBUSY, "Device or resource busy")


def test_a_file_that_cannot_be_renamed_over_is_written_over(small_model, dump, put, monkeypatch):
    out = put("out", OLD_DUMP)
    monkeypatch.setattr(os, "replace", busy)
    call("dump", small_model, out)
    assert contents(out.parent) == {"out": dump}
    monkeypatch.setattr("shutil.copyfileobj", busy)
    with pytest.raises(FileError, match="the finished file is") as refusal:
        call("dump", small_model, out)
    assert contents(out.parent)[os.path.basename(str(refusal.value))] == dump


@pytest.mark.parametrize("root", [False, True])
def test_the_owner_and_group_survive(root, small_model, put, monkeypatch):
    out, asked = put("out", OLD_DUMP), []

    def chown(name, owner, group):
        if owner >= 0 and not root:
            raise PermissionError
        asked.append((owner, group))

    monkeypatch.setattr(os, "chown", chown)
    old = out.stat()
    call("dump", small_model, out)
    assert set(asked) == {(-1, old.st_gid), *root * [(old.st_uid, -1)]}


@pytest.fixture
def signalled(monkeypatch):
    """Sends signals to this process at the second iteration."""

    def arrange(*numbers):
        def report(self, progress):
            for number in numbers * (progress.iteration == 2):
                signal.getsignal(number)(number, None)

        monkeypatch.setattr("wapyti.cli.console.Console.report", report)

    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield arrange
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("numbers", [[signal.SIGHUP], [signal.SIGTERM, signal.SIGTERM]])
def test_a_killed_run_is_saved_apart_and_can_go_on(numbers, signalled, small_model, put, tmp_path):
    model, state = put("m", small_model.read_bytes()), tmp_path / "s"
    args = "train", "-p", put("p", PATTERNS), "--sstate", state, put("d", TRAIN), model
    signalled(*numbers)
    done = call(*args)
    assert done.status == 128 + numbers[0]
    assert model.read_bytes() == small_model.read_bytes() and not state.exists()
    signalled()
    advice = done.log.splitlines()[-1].partition("repeat the command with ")[2].split()
    assert call(*args, *advice, "-i", 2).status == 0
    assert (
        call("dump", model).out == call("dump", stdin=call(*args[:3], "-i", 4, stdin=TRAIN).out).out
    )


def test_an_interrupt_saves_the_model_itself(signalled, put, tmp_path):
    args = "train", "-p", put("p", PATTERNS)
    early = call(*args, "-i", 2, stdin=TRAIN).out
    signalled(signal.SIGINT)
    assert call(*args, "-", tmp_path / "m", stdin=TRAIN).status == 0
    assert (tmp_path / "m").read_bytes() == early


def test_the_log_tells_of_patterns_that_a_model_keeps(small_model, put):
    args = "train", "-i", 1, "-m", small_model, "-p"
    assert "keeps 3 of its patterns" in call(*args, put("p", b"b\n"), stdin=TRAIN).log
    assert "keeps" not in call(*args, put("p", PATTERNS + b"u\n"), stdin=TRAIN).log
