"""A pickle names only public classes, and those of earlier releases still open."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import wapyti

VECTORS = [[[0.0, 1.0], [0.0, 0.0], [1.0, 0.0], [1.0, 0.0]]]
SPANS = [[(0, 1, "year"), (2, 4, "name")]]
TOKENS, LABELS = [[{"w": "Ada"}, {"w": "left"}]], [["NAME", "O"]]
PUBLIC = {"estimators.crf", "estimators.labeler", "estimators.segmenter"}


def features(sequence, labels, position):
    return [2 * labels[0] + sequence[position]]


def fitted():
    """data/0.1.1.pickle is this list, as that release pickled it."""
    return [
        wapyti.CRF(c2=0.01).fit(TOKENS, LABELS),
        wapyti.SequenceSegmenter(window_size=3).fit(VECTORS, SPANS),
        wapyti.SequenceLabeler(features, n_features=4, n_labels=2).fit([[0, 1]], [[1, 0]]),
    ]


def names_in(data):
    return {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}


@pytest.mark.parametrize("release", ["0.1.1", "this"])
def test_pickles_open_whole(release):
    old = Path(__file__).parent / "data" / "0.1.1.pickle"
    loaded = pickle.loads(pickle.dumps(fitted()) if release == "this" else old.read_bytes())
    for crf, segmenter, labeler in loaded, pickle.loads(pickle.dumps(loaded)):
        assert crf.predict(TOKENS) == LABELS and crf.get_params()["c2"] == 0.01
        assert segmenter.predict(VECTORS) == SPANS and segmenter.window_size == 3
        assert segmenter.n_iterations_ > 0 and segmenter.types is None
        assert labeler.predict([[0, 1, 1]]) == [[1, 0, 0]] and not labeler.weights_.flags.writeable
    assert loaded[0].fit(TOKENS, LABELS).predict(TOKENS) == LABELS


def test_a_pickle_holds_no_internals():
    names = names_in(pickle.dumps(fitted()))
    assert {name[7:] for name in names if name.startswith("wapyti.")} == PUBLIC
    assert not any(name.startswith(("numpy", "_fitted", "_weights")) for name in names)


def test_parameters_and_weights_are_pickled_apart():
    unfitted = pickle.loads(pickle.dumps(wapyti.SequenceSegmenter(C=3)))
    with pytest.raises(wapyti.ModelError, match="no weights"):
        unfitted.predict(VECTORS)
    segmenter = unfitted.fit(VECTORS, SPANS)
    segmenter.window_size = 1  # for the next fit
    copy = pickle.loads(pickle.dumps(segmenter))
    assert (copy.C, copy.window_size) == (3, 1) and np.array_equal(
        copy.weights_, segmenter.weights_
    )
