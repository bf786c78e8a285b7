"""Models that are read and written in pieces, against the same ones handled whole."""

import gzip
import tracemalloc

import numpy as np
import pytest
from commands import call, model_text

from wapyti.errors import ModelError
from wapyti.lattice import piecewise
from wapyti.model import parameters
from wapyti.model.formats import wapiti_reader
from wapyti.model.storage import load_model, open_model
from wapyti.tagging.decoder import Decoder


def shrink(monkeypatch):
    monkeypatch.setattr(wapiti_reader, "WINDOW_BYTES", 40)
    monkeypatch.setattr(wapiti_reader, "AT_ONCE", 7)
    monkeypatch.setattr(piecewise, "FIRST_ROOM", 1)
    monkeypatch.setattr(parameters, "PIECE", 5)


def random_model(n_labels, shuffled=False):
    """Blocks that are empty, sparse and full. Shuffled, it has repeats and zeros too."""
    rng, lines, first = np.random.default_rng(n_labels), [], 0
    names = [kind + b"%d" % i for i in range(6) for kind in (b"u", b"*", b"b")] + [b"u\n\n", b"b"]
    for name in names:
        size = n_labels * (name[:1] != b"b") + n_labels**2 * (name[:1] != b"u")
        n = min(size, rng.choice([0, 2, 9, 400]))
        lines += [(first + i, rng.normal()) for i in np.sort(rng.choice(size, n, replace=False))]
        first += size
    if shuffled:
        lines += [(i, rng.choice([0, 1.5])) for i, _ in lines[::3]]
        lines = [lines[i] for i in rng.permutation(len(lines))]
    labels = [b"L%d" % i for i in range(n_labels)]
    head = model_text([b"u%x[0,0]", b"*%x[0,0]", b"b%x[-1,0]", b"b"], labels, names, {})
    head = head.replace(b"#0\n", b"#%d\n" % len(lines), 1)
    return head + b"".join(b"%d=%.6f\n" % line for line in lines)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("n_labels", [2, 9, 70])
def test_pieces_give_what_the_whole_does(put, monkeypatch, n_labels, shuffled):
    data = random_model(n_labels, shuffled)
    paths = put("m", data), put("m.gz", gzip.compress(data))

    def outputs(path):
        return [
            call("label", "-s", "-n", "2", "-m", path, stdin=b"0\n1\n2\n3\n9\n4\n5\n0\n").out,
            call("dump", path).out,
            call("dump", "--all", path).out,
            call("update", "-m", path, stdin=b"u0 # L1 2\nb L0 L1 0\nb L1 L1 3\n").out,
        ]

    whole = outputs(paths[0])
    assert all(whole)
    shrink(monkeypatch)
    assert outputs(paths[0]) == outputs(paths[1]) == whole


def test_errors_do_not_depend_on_the_window(put, monkeypatch):
    data = random_model(2)
    damaged = [data[:at] + bad for at in range(0, len(data), 7) for bad in (b"", b"?\n" + data)]
    damaged += [data[:-1], data + b"\n" * 200 + b"1=1\n"]

    def errors():
        for text in damaged:
            with pytest.raises(ModelError) as caught:
                load_model(put("m", text))
            yield str(caught.value)

    whole = list(errors())
    shrink(monkeypatch)
    assert list(errors()) == whole


def test_labelling_holds_the_weights_once(put, monkeypatch):
    labels, names = [b"%d" % i for i in range(64)], [b"u%d" % i for i in range(2000)]
    path = put("m", model_text([], labels, names, dict.fromkeys(range(64 * 2000), 1)))
    monkeypatch.setattr(wapiti_reader, "WINDOW_BYTES", 1 << 12)
    monkeypatch.setattr(wapiti_reader, "AT_ONCE", 1 << 8)
    call("label", "-m", path, stdin=b"")  # compiling takes memory too
    tracemalloc.start()
    with open_model(path, False) as parts:
        Decoder(*parts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * 64 * 2000
