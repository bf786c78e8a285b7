"""Train wapyti's and dlib's segmenters on the noun phrases of CoNLL-2000, on one thread each.

    python benchmarks/segmenter.py CORPORA

CORPORA holds conll2000/train.txt and test.txt. A token's features are its lower-cased word and its
tag, and the options are dlib's defaults. Both objectives come from the NumPy code below. wapyti's
time includes reading its input from Python lists; dlib's leaves that out.
"""

import argparse
import time
from pathlib import Path

import dlib
import numpy as np

from wapyti.estimators.segmenter import SequenceSegmenter

C, WINDOW = 100, 5
BEGIN, INSIDE, OUTSIDE = range(3)


def read(path):
    return [
        [line.split() for line in text.splitlines()]
        for text in path.read_text().strip().split("\n\n")
    ]


def names(token):
    return "word " + token[0].lower(), "tag " + token[1]


def encode(sentences, ids):
    return [[sorted((ids[n], 1.0) for n in names(t) if n in ids) for t in s] for s in sentences]


def noun_phrases(sentence):
    spans = []
    for t, token in enumerate(sentence):
        if token[2] == "I-NP" and spans and spans[-1][1] == t:
            spans[-1] = (spans[-1][0], t + 1)
        elif token[2].endswith("-NP"):
            spans.append((t, t + 1))
    return spans


def for_dlib(X, spans):
    samples, segments = dlib.sparse_vectorss(), dlib.rangess()
    for sequence, own in zip(X, spans, strict=True):
        vectors, ranges = dlib.sparse_vectors(), dlib.ranges()
        for row in sequence:
            vector = dlib.sparse_vector()
            for entry in row:
                vector.append(dlib.pair(*entry))
            vectors.append(vector)
        for span in own:
            ranges.append(dlib.range(*span))
        samples.append(vectors)
        segments.append(ranges)
    return samples, segments


def objective(weights, X, spans):
    """|w|^2 / 2 + C * mean hinge, for BIO with high-order features that are all 1."""
    window = weights[:-12].reshape(WINDOW, 12, -1).transpose(0, 2, 1)
    hinges = []
    for sequence, own in zip(X, spans, strict=True):
        n, ids = len(sequence), np.array([[index for index, _ in row] for row in sequence])
        seen = np.pad(window[:, ids].sum(axis=2), ((0, 0), (WINDOW // 2, WINDOW // 2), (0, 0)))
        total = sum(seen[slot, slot : slot + n] for slot in range(WINDOW))
        single = total[:, :3] + weights[-3:]
        pairs = total[:, 3:].reshape(n, 3, 3).transpose(0, 2, 1) + weights[-12:-3].reshape(3, 3)
        single[0, INSIDE] = pairs[:, OUTSIDE, INSIDE] = -np.inf
        gold, at = np.full(n, OUTSIDE), np.arange(n)
        for begin, end in own:
            gold[begin], gold[begin + 1 : end] = BEGIN, INSIDE
        single += gold[:, None] != np.arange(3)
        best = single[0]
        for t in range(1, n):
            best = (best[:, None] + pairs[t]).max(axis=0) + single[t]
        hinges.append(
            best.max() - single[at, gold].sum() - pairs[at[1:], gold[:-1], gold[1:]].sum()
        )
    return weights @ weights / 2 + C * np.mean(hinges)


def timed(train):
    wall, cpu = time.perf_counter(), time.process_time()
    model = train()
    return model, time.perf_counter() - wall, time.process_time() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    folder = parser.parse_args().corpora / "conll2000"
    train, test = read(folder / "train.txt"), read(folder / "test.txt")
    seen = dict.fromkeys(name for sentence in train for token in sentence for name in names(token))
    ids = {name: index for index, name in enumerate(seen)}
    X, spans = encode(train, ids), [noun_phrases(sentence) for sentence in train]
    test_X, test_spans = encode(test, ids), [noun_phrases(sentence) for sentence in test]

    def report(name, wall, cpu, weights, f1):
        value = objective(np.array(weights), X, spans)
        print(f"{name:8}{wall:9.2f}{cpu:9.2f}{value:11.3f}{100 * f1:7.2f}", flush=True)

    print(f"{'':8}{'wall s':>9}{'CPU s':>9}{'objective':>11}{'F1':>7}")
    ours = SequenceSegmenter(C=C, window_size=WINDOW, n_threads=1)
    ours.fit(X[:5], spans[:5])  # a first run compiles the kernels
    _, wall, cpu = timed(lambda: ours.fit(X, spans))
    report("wapyti", wall, cpu, ours.weights_, ours.score(test_X, test_spans))

    params, data = dlib.segmenter_params(), for_dlib(X, spans)
    params.C, params.window_size, params.num_threads = C, WINDOW, 1
    theirs, wall, cpu = timed(lambda: dlib.train_sequence_segmenter(*data, params))
    f1 = dlib.test_sequence_segmenter(theirs, *for_dlib(test_X, test_spans)).f1
    report("dlib", wall, cpu, theirs.weights, f1)


if __name__ == "__main__":
    main()
