"""Every form of a segmenter's input, on each of its paths, against sparse entries in a batch."""

import numpy as np
import pytest

from wapyti.errors import DataError
from wapyti.estimators.labeler import SequenceLabeler
from wapyti.estimators.segmenter import SequenceSegmenter
from wapyti.features.vectors import read_vectors


def as_dicts(x):
    return [{j: float(v) for j, v in enumerate(row) if v} for row in x]


def dlib_vectors(x):
    dlib = pytest.importorskip("dlib")
    return dlib.vectors([dlib.vector(list(map(float, row))) for row in x])


def dlib_sparse(x):
    dlib = pytest.importorskip("dlib")
    vectors = dlib.sparse_vectors()
    for row in as_dicts(x):
        vector = dlib.sparse_vector()
        for entry in row.items():
            vector.append(dlib.pair(*entry))
        vectors.append(vector)
    return vectors


QUICK = [
    np.array,
    np.asfortranarray,
    lambda x: np.broadcast_to(x, x.shape),  # read-only
    lambda x: x.astype(np.float32),
    np.ndarray.tolist,
    as_dicts,
    lambda x: [list(row.items()) for row in as_dicts(x)],
    dlib_vectors,
    dlib_sparse,
]
FORMS = [*QUICK, list, lambda x: list(dlib_vectors(x)), lambda x: list(dlib_sparse(x))]


def sample(lengths):
    random = np.random.default_rng(0)
    X = [random.normal(size=(n, 4)) * (random.random((n, 4)) < 0.8) for n in lengths]
    return [x.astype(np.float32).astype(float) for x in X]


def given(scheme="bio", size=3, high=True, types=(), active=1.0):
    random, k = np.random.default_rng(1), 1 + (2 if scheme == "bio" else 4) * max(len(types), 1)
    n = size * 4 * k * (1 + k * high) + k * k + k
    weights = random.normal(size=n) * (random.random(n) < active)
    options = {"scheme": scheme, "window_size": size, "high_order": high, "types": types}
    return SequenceSegmenter(n_features=4, weights=weights, **options)


@pytest.mark.parametrize("form", FORMS)
def test_one_sequence_is_segmented_as_in_a_batch(form):
    X = sample([0, 1, 2, 10, 256, 257, 7])
    for model in (
        given(),
        given("bilou", 4, False),
        given("bilou", 9, types=("a", 2, "c")),
        given("bilou", 2, types=("a", 2, "c"), active=0.03),
        given(active=0),
    ):
        expected = model.predict(list(map(as_dicts, X)))
        assert [model.predict_single(form(x)) for x in X] == expected
        assert model.predict(list(map(form, X))) == expected


@pytest.mark.parametrize("form", QUICK)
def test_a_short_sequence_needs_no_batch(form):
    model, (x,) = given(), sample([10])
    (expected,), model.predict = model.predict([x]), None
    assert model.predict_single(form(x)) == expected != []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 2e9, None])
def test_faults_are_told_alike(form, value):
    (x,) = sample([5])
    x[3, 2] = value or 0
    x = x if value else np.hstack([x, x + 1])
    with pytest.raises(DataError, match=r"sequence 0, position [03]") as batch:
        given().predict([form(x)])
    with pytest.raises(DataError) as single:
        given().predict_single(form(x))
    assert str(single.value) == str(batch.value)


@pytest.mark.parametrize(
    "row", [[1, 2, 3], [1, 2, 3, "a"], [1, 2, 3, 10**400], [], {0: 1}, None, [(0.5, 1)], {-1: 1}]
)
def test_odd_rows_are_refused(row):
    for first in [1, 2, 3, 4], {"a": 1}:
        with pytest.raises(DataError, match="sequence 0, position"):
            given().predict_single([first, row])


def test_dlibs_values_are_read_exactly():
    x = np.array([[0.1, -1e9, 3, 1e-200], [5e-324, 0.0, -2.5, 1 / 3]])
    for part in x[:1], x:
        assert np.array_equal(read_vectors([dlib_vectors(part)], None)[1], part)
        assert np.array_equal(read_vectors([dlib_sparse(part)], None)[1].values, part[part != 0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"high_order": False, "allow_negative_weights": False}])
def test_dense_vectors_train_as_sparse_ones(form, options):
    X = sample([6, 0, 1, 9, 12, 3])
    spans = [[(t, t + 1) for t, row in enumerate(x) if row[0] > 0] for x in X]
    expected = SequenceSegmenter(window_size=4, **options).fit(list(map(as_dicts, X)), spans)
    model = SequenceSegmenter(window_size=4, **options).fit(list(map(form, X)), spans)
    assert np.array_equal(model.weights_, expected.weights_)


def test_large_dense_values_take_the_same_short_steps():
    X = [np.hstack([x, 500 * np.sign(x[:, 1:2] + 0.1)]) for x in sample([6, 9, 12, 3])]
    spans = [[(t, t + 1) for t, row in enumerate(x) if row[0] > 0] for x in X]
    dense, sparse = (SequenceSegmenter(C=1).fit(data, spans) for data in (X, map(as_dicts, X)))
    assert np.array_equal(dense.weights_, sparse.weights_)


def test_only_well_filled_input_stays_a_matrix():
    assert read_vectors([np.ones((3, 9), np.float32)], None)[1].dtype == np.float32
    assert len(read_vectors([np.eye(9)], None)[1].ids) == 9


def test_dlibs_data_sets_and_the_labeler():
    dlib = pytest.importorskip("dlib")
    X, spans, segments = sample([5, 6]), [[(0, 2)], [(3, 4)]], dlib.rangess()
    for own in spans:
        segments.append(ranges := dlib.ranges())
        ranges.append(dlib.range(*own[0]))
        segments[len(segments) - 1] = ranges
    for samples, form in (dlib.vectorss(), dlib_vectors), (dlib.sparse_vectorss(), dlib_sparse):
        for x in X:
            samples.append(form(x))
        model = SequenceSegmenter().fit(samples, segments)
        assert model.predict(samples) == spans and model.score(samples, segments) == 1
        assert model.cross_validate(samples, segments, 2) == model.cross_validate(X, spans, 2)
        labeler = SequenceLabeler(
            lambda x, labels, t: x[t] if labels[0] else (),
            n_features=4,
            n_labels=2,
            weights=[1, 0, -1, 0],
        )
        assert labeler.predict(samples) == [(x[:, 0] > x[:, 2]).tolist() for x in X]
