"""Dense features, generators, one short call of the segmenter, and the labeler (Linux only).

    python benchmarks/dense.py [--scale 1] [--only WORD]

The data are generated. Each figure comes from a process of its own, on one thread. Memory is what
the job adds to the peak of a process that already holds its input and its kernels. The peers are
dlib and sklearn-crfsuite.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
import timeit
from functools import partial

import numpy as np

LENGTH, WIDTH, ITERATIONS = 20, 100, 50


def measure(job, **more):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    before, begin = peak(), time.perf_counter()
    job()
    return {"seconds": time.perf_counter() - begin, "MB": peak() - before, **more}


def embedded(n, n_labels, width=WIDTH, length=LENGTH, dtype=float):
    """Vectors that lie around a mean for each label, and the labels."""
    random = np.random.default_rng(0)
    means, y = (
        2 * random.normal(size=(n_labels, width)),
        random.integers(n_labels, size=(n, length)),
    )
    return [
        (means[row] / width**0.5 + random.normal(size=(length, width))).astype(dtype) for row in y
    ], y


def make_crf(peer, **options):
    if peer:
        from sklearn_crfsuite import CRF

        return CRF(**options)
    from wapyti import CRF

    return CRF(n_jobs=1, **options)


def dense_crf(form, n_labels, scale, peer):
    X, labels = embedded(int(3500 * scale), n_labels, dtype="f4" if form == "float32" else "f8")
    size, y = sum(x.nbytes for x in X) / 1e6, [list(map(str, row)) for row in labels]
    keys = [f"e{j}" for j in range(WIDTH)]
    for s, x in enumerate(X):
        if peer or form == "keys":  # CRFsuite takes no other form
            X[s] = [dict(zip(keys, row, strict=True)) for row in x.tolist()]
        elif form == "mixed":
            X[s] = [{"e": row} for row in x]
        for token, row in zip(X[s], x, strict=True) if form == "mixed" else ():
            token.update(word=str(int(row[0] * 500)), shape=str(int(row[0])), bias=1.0)
    # By default CRFsuite drops the features whose values sum to less than 0: another objective.
    crf = make_crf(peer, max_iterations=ITERATIONS, epsilon=0, delta=0, min_freq=-1e9)
    crf.fit(X[:40], y[:40])
    found = measure(lambda: crf.fit(X, y), input=size)
    last = crf.training_log_.last_iteration
    return found | {"note": f"loss {last['loss']:.1f} after {last['num']}"}


def generator(scale, peer):
    def sequences(n):
        random = np.random.default_rng(0)
        for _ in range(n):
            words = (random.zipf(1.3, LENGTH + 4) % 3000).tolist()
            yield [
                {f"{kind}{i}": str(words[t + i] % size) for i in range(5) for kind, size in kinds}
                | {"bias": 1.0, "title": words[t] % 7 == 0}
                for t in range(LENGTH)
            ]

    def fit(n):
        labels = ([str(int(token["word2"]) % 9) for token in x] for x in sequences(n))
        make_crf(peer, max_iterations=5).fit(sequences(n), labels)

    kinds = ("word", 3000), ("suffix", 200), ("tag", 40)
    fit(40)
    return measure(lambda: fit(int(10_000 * scale)))


def spans_of(labels):
    return [[(t, t + 1) for t in np.flatnonzero(row == 0).tolist()] for row in labels]


def for_dlib(X, spans):
    import dlib

    samples, segments = dlib.vectorss(), dlib.rangess()
    for x, own in zip(X, spans, strict=True):
        samples.append(dlib.vectors([dlib.vector(row) for row in x.tolist()]))
        ranges = dlib.ranges()
        for span in own:
            ranges.append(dlib.range(*span))
        segments.append(ranges)
    return samples, segments


def dense_segmenter(predicts, scale, peer):
    from wapyti import SequenceSegmenter

    X, labels = embedded(int(3500 * scale), 3)
    model, spans = SequenceSegmenter(C=1, n_threads=1), spans_of(labels)
    model.fit(X[:20], spans[:20]).predict(X[:20])
    job = partial(model.predict, X) if predicts else partial(model.fit, X, spans)
    found = measure(job, input=sum(x.nbytes for x in X) / 1e6)
    return found | {"note": "" if predicts else f"objective {model.objective_:.3f}"}


def single_call(form, scale, peer):
    import dlib

    from wapyti import SequenceSegmenter

    X, labels = embedded(30, 3, width=4, length=10)
    samples, segments = for_dlib(X, spans_of(labels))
    theirs = dlib.train_sequence_segmenter(samples, segments)
    ours = SequenceSegmenter(n_features=4, weights=theirs.weights).predict_single
    x = {"array": X[0], "lists": X[0].tolist(), "dlib.vectors": samples[0]}[form]
    assert ours(x) == [(span.begin, span.end) for span in theirs(samples[0])]
    call, n = partial(theirs, samples[0]) if peer else partial(ours, x), int(20_000 * scale)
    return {"seconds": min(timeit.repeat(call, number=n, repeat=5)) / n}


def labeler(vectorized, scale, peer):
    from wapyti import SequenceLabeler

    def features(x, labels, t):
        yield 100 + 10 * x[t] + labels[0]
        yield 1100 + labels[0], x[t] / 100
        if len(labels) > 1:
            yield 10 * labels[1] + labels[0]

    random = np.random.default_rng(0)
    X = random.integers(100, size=(int(1000 * scale), LENGTH))
    options = {"n_features": 1110, "n_labels": 10, "weights": random.normal(size=1110)}
    model = SequenceLabeler(features, vectorized=vectorized, n_threads=1, **options)
    given = list(X) if vectorized else X.tolist()
    model.predict(given[:2])
    found = measure(lambda: model.predict(given))
    return found | {"note": f"{X.size / found['seconds']:,.0f} tokens/s"}


ROWS = {  # the job, and its peer
    **{
        f"segmenter, one call, {form}": (partial(single_call, form), "dlib")
        for form in ("array", "lists", "dlib.vectors")
    },
    **{
        f"dense CRF, {form}, {n} labels": (partial(dense_crf, form, n), "CRFsuite")
        for form, n in [("array", 3), ("array", 9), ("float32", 9), ("mixed", 9), ("keys", 9)]
    },
    "dense segmenter, fit": (partial(dense_segmenter, False), None),
    "dense segmenter, predict": (partial(dense_segmenter, True), None),
    "CRF on a generator": (generator, "CRFsuite"),
    "labeler, 10 labels": (partial(labeler, False), None),
    "labeler, vectorized": (partial(labeler, True), None),
}


def in_a_process(name, scale, peer=False):
    command = [sys.executable, __file__, "--job", name, "--scale", str(scale), *["--peer"] * peer]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def show(name, who, found, ratio=""):
    sizes = "".join(f"{found[k]:10.1f}" if k in found else " " * 10 for k in ("MB", "input"))
    line = f"{name:36}{who:10}{found['seconds']:10.3g}{ratio:>9}{sizes}  {found.get('note', '')}"
    print(line.rstrip(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="of the data; 0.02 or more")
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        print(json.dumps(ROWS[given.job][0](given.scale, given.peer)))
        return
    print(f"{'':46}{'seconds':>10}{'/ ours':>9}{'MB':>10}{'input MB':>10}")
    for name, (_, peer) in ROWS.items():
        if given.only in name:
            in_a_process(name, 0.02)  # compiling would raise the peak
            show(name, "wapyti", ours := in_a_process(name, given.scale))
            if peer:
                theirs = in_a_process(name, given.scale, peer=True)
                show("", peer, theirs, f"{theirs['seconds'] / ours['seconds']:.2f}")


if __name__ == "__main__":
    main()
