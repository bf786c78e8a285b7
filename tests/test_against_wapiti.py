"""Generated jobs, run by both programs. Set WAPITI to the path of Wapiti 1.5.0 to run these."""

import os
import random
import re
import subprocess

import numpy as np
import pytest
from commands import PATTERNS, TRAIN, call
from naive_patterns import random_pattern, random_sequences, random_token, spell, write_columns

WAPITI = os.environ.get("WAPITI")
pytestmark = pytest.mark.skipif(not WAPITI, reason="WAPITI does not name Wapiti's binary")
SEEDS = range(int(os.environ.get("WAPITI_SEEDS", 24)))
NUMBER = re.compile(rb"-?\d+\.\d{6}\b")


def wapiti(*args, stdin=b"", check=True):
    command = [WAPITI, *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, check=check, timeout=120)


def names_of(model):
    """All of a model file but its weights and their count."""
    return re.sub(rb"(?m)^\d+=\S+\n", b"", model).split(b"\n")[1:]


def assert_close(ours, theirs):
    assert NUMBER.sub(b"N", ours) == NUMBER.sub(b"N", theirs)
    numbers = (list(map(float, NUMBER.findall(text))) for text in (ours, theirs))
    np.testing.assert_allclose(*numbers, atol=2e-6)


class Job:
    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        self.raw, self.me = seed % 4 == 1, seed % 6 in (1, 2)
        self.kind = "crf" if self.me else rng.choice(["crf", "crf", "memm", "maxent"])
        self.labels = [b"L%d" % i + random_token(rng)[:2] + b"_" for i in range(40)]
        self.labels = self.labels[: rng.choice([2, 3, 7, 8, 9, 16, 17, 40])]
        self.flags = ["-T", self.kind, *["--me"] * self.me]
        if not self.raw:
            lines = [spell(random_pattern(rng, 2)) for _ in range(rng.randint(1, 6))]
            lines = [line[:1].upper() + line[1:] + rng.choice([b"", b" # why"]) for line in lines]
            (folder / "patterns").write_bytes(b"\n".join([b"u:%x[0,0]", *lines, b"b\n"]))
            self.flags += ["-p", folder / "patterns"]
        sequences = random_sequences(rng, 40, 2)
        for row in (row for rows in sequences for row in rows):
            if self.raw and not self.me:
                row[:] = [b"u" + row[0], rng.choice([b"u", b"b", b"*"]) + row[1][:1], b"b"]
            row.append(rng.choice(self.labels))
        self.train, self.test = sequences[:30], sequences[25:]
        known = {row[-1] for rows in self.train for row in rows}
        self.labels = sorted(known)
        for row in (row for rows in self.test for row in rows if row[-1] not in known):
            row[-1] = self.labels[0]
        self.model = folder / "model"

    def learn(self, program):
        data = self.model.with_name("data")
        data.write_bytes(write_columns(self.train))
        program("train", *self.flags, "-i", 3, "-1", 0.1, data, self.model)
        return self.model.read_bytes()

    def scramble(self):
        """Give every weight a random value, so that no two paths tie."""
        head, rest = self.learn(call).split(b"\n", 1)
        n = sum(line != b"" for line in wapiti("dump", "--all", self.model).stdout.split(b"\n"))
        values = np.random.default_rng(n).normal(0, 0.5, n).tolist()
        weights = "".join(f"{i}={value.hex()}\n" for i, value in enumerate(values)).encode()
        names = re.sub(rb"(?m)^\d+=\S+\n", b"", rest)
        self.model.write_bytes(b"%s#%d\n%s%s" % (head.rpartition(b"#")[0], n, names, weights))


@pytest.fixture(params=SEEDS)
def job(request, tmp_path):
    return Job(request.param, tmp_path)


def test_training_finds_the_same_labels_and_observations(job):
    ours, theirs = job.learn(call), job.learn(wapiti)
    assert ours[:7] == theirs[:7]
    assert names_of(ours) == names_of(theirs)


@pytest.mark.parametrize("trainer", [call, wapiti])
def test_models_pass_both_ways(job, trainer):
    model = job.learn(trainer)
    assert call("dump", job.model).out == wapiti("dump", job.model).stdout
    assert call("dump", "-p", 12, job.model).out == wapiti("dump", "-p", 12, job.model).stdout
    assert call("update", "-m", job.model).out == model
    assert wapiti("update", "-m", job.model).stdout == model
    assert call("update", "-cm", job.model).out == wapiti("update", "-c", "-m", job.model).stdout
    if len(job.labels) < 10:
        assert call("dump", "--all", job.model).out == wapiti("dump", "--all", job.model).stdout


def test_patches_set_the_same_weights(job):
    job.learn(call)
    rows = [line.split(b"\t") for line in call("dump", job.model).out.split(b"\n")]
    rows = [row for row in rows if len(row) == 4 and b" " not in row[0]]
    patch = b"".join(
        b"%s %s\t%s %s\n" % (*row[:3], job.rng.choice([b"0", b"-1.25", b"3e-3", b"0x1.8p+1"]))
        for row in job.rng.choices(rows, k=30)
    )
    args = "update", "-m", job.model
    assert call(*args, stdin=patch).out == wapiti(*args, stdin=patch).stdout


def test_labelling_prints_the_same(job):
    job.scramble()
    labelled = write_columns(job.test)
    bare = write_columns([[row[:-1] for row in rows] for rows in job.test])
    for flags in ([], ["-l"], ["-s"], ["-p"], ["-p", "-s", "-l"], ["-s", "-n", 2]):
        args = "label", "-m", job.model, *flags
        assert_close(call(*args, stdin=bare).out, wapiti(*args, stdin=bare).stdout)
    args = "label", "-m", job.model, "-c"
    ours, theirs = call(*args, stdin=labelled), wapiti(*args, stdin=labelled)
    assert ours.out == theirs.stdout
    report = re.sub(r"-?nan", "0.00", theirs.stderr.decode(errors="backslashreplace"))
    assert ours.log.partition("    Nb")[2] == report.partition("    Nb")[2]


def test_forced_labels_give_the_same_paths(job):
    job.scramble()
    for row in (row for rows in job.test for row in rows if job.rng.random() < 0.6):
        row[-1] = b"unknown"
    args, data = ("label", "--force", "-m", job.model), write_columns(job.test)
    assert call(*args, stdin=data).out == wapiti(*args, stdin=data).stdout


@pytest.mark.parametrize("line", [b"%unicode", b"u:%v[0,0]"])
def test_wapiti_refuses_models_that_it_would_misread(line, put):
    data = re.sub(rb"(?m)^\w+", lambda word: b"%d" % len(word[0]), TRAIN)
    model = call("train", "-p", put("patterns", PATTERNS + line), stdin=data).out
    done = wapiti("label", "-m", put("model", model), stdin=data, check=False)
    assert (done.returncode, done.stdout) == (1, b"")
