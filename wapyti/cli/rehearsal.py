"""Small jobs on generated data that between them reach every kernel, in each of its usual forms."""

import io
import logging
import pickle
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import wapyti
from wapyti.algorithms import SOLVERS
from wapyti.cluster.key_compression import compressed
from wapyti.cluster.part import Part
from wapyti.compat import pycrfsuite
from wapyti.compiled.threads import Team
from wapyti.features.dense_columns import LOT
from wapyti.features.stream import Reader
from wapyti.monitor import Monitor, log
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.tagging.decoder import Settings
from wapyti.tagging.stream import StreamTagger
from wapyti.training.data import make_plan, read_dataset

WORDS = ["u:w=%x[0,0]", 'u:p=%m[0,0,"^.?.?"]', "u:s=%x[0,1]", "u:bias"]
SHARED, VARYING = [*WORDS, "b"], [*WORDS, "b", "*:w=%x[-1,0]/%x[0,0]"]
# Each count has another layout. Penalties decide whether the transitions are dense or sparse.
LABEL_COUNTS = 3, 12, 100, 210
TOKENS = 1200
PENALTIES = 0.0, 3.0


def rehearsals() -> list[Callable[[], None]]:
    jobs: list[Callable[[Path], None]] = [_solvers, _commands, _margins, _cluster_part]
    jobs += [partial(_layouts, n, pattern) for n in LABEL_COUNTS for pattern in (SHARED, VARYING)]
    jobs += [partial(_attributes, n, dense) for n in LABEL_COUNTS for dense in (False, True)]
    return [partial(_quietly, job) for job in jobs]


def _quietly(job: Callable[[Path], None]) -> None:
    with _log_level(logging.ERROR), tempfile.TemporaryDirectory() as folder:
        job(Path(folder))


@contextmanager
def _log_level(level: int) -> Iterator[None]:
    before = log.level
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(before)


def _sequences(n_labels: int) -> list[list[list[str]]]:
    """Rows of a word, a number and a label. Every label occurs, and some pairs of them often."""
    draw, rows = random.Random(0), []
    for i in range(TOKENS):
        y = i % n_labels if i < 2 * n_labels else draw.randrange(3)
        rows.append([f"w{y}.{draw.randrange(9)}", str(y % 2), f"{'BI'[y % 2]}-{y // 2}"])
    return [rows[i : i + 6] for i in range(0, len(rows), 6)]


def _layouts(n_labels: int, pattern: list[str], folder: Path) -> None:
    data = _sequences(n_labels)
    for rho1 in PENALTIES:
        for partial_label in (None, "I-0"):
            options: dict[str, Any] = {"rho1": rho1, "partial": partial_label, "maxiter": 3}
            model = wapyti.train(data, pattern=pattern, devel=data, nthread=2, **options)
        model.describe(data[-1], post=True)
        model.nbest(data[-1], 2)


def _solvers(folder: Path) -> None:
    for algo in SOLVERS:
        for pattern in SHARED, [*SHARED, "*:n%v[0,1]"]:
            wapyti.train(_sequences(3), pattern=pattern, algo=algo, maxiter=2)
    wapyti.train(_sequences(3), pattern=SHARED, type="memm", maxiter=2).marginals([["a", "0"]])


def _commands(folder: Path) -> None:
    sequences, data = _sequences(4), folder / "data"
    data.write_text("\n\n".join("\n".join(map("\t".join, rows)) for rows in sequences) + "\n")
    wapyti.train(data, pattern=SHARED, maxiter=5, sstate=folder / "state").save(folder / "model")
    model = wapyti.load(folder / "model")
    model.dump(folder / "dump")
    model.updated({("b", "B-0", "I-0"): 1.0})
    for style in "lines", "json":
        tagger = StreamTagger(model.decoder, Settings(check=True), style, style == "lines")
        tagger.run(Reader(data), io.BytesIO(), 1)
    wapyti.explain(model, data)
    wapyti.info(model)
    wapyti.audit(data, pattern=SHARED, maxiter=2)
    wapyti.cross_validate(data, pattern=SHARED, maxiter=2, min_count=2, folds=2)
    wapyti.log_partition(np.zeros((2, 3)), np.zeros((3, 3)))


def _attributes(n_labels: int, dense: bool, folder: Path) -> None:
    vectors, path = (
        np.random.default_rng(0).random((6, dense * (1 + LOT // TOKENS))),
        folder / "model.crfsuite",
    )
    sequences = _sequences(n_labels)
    values = [{str(i): x for i, x in enumerate(vector)} for vector in vectors]
    X = [[{"w": r[0], **v} for r, v in zip(rows, values, strict=True)] for rows in sequences]
    settings = [("lbfgs", {"c1": c1, "feature.possible_transitions": True}) for c1 in PENALTIES]
    settings += [(name, {}) for name in ("ap", "pa", "arow") if n_labels == LABEL_COUNTS[0]]
    for algorithm, params in settings:
        trainer = pycrfsuite.Trainer(algorithm, params | {"max_iterations": 3}, verbose=False)
        for tokens, rows in zip(X, sequences, strict=True):
            trainer.append(tokens, [row[-1] for row in rows])
        trainer.train(path)
        model = wapyti.load(path)
        model.marginals(X[0])
        model.label_batch([*X, vectors])


def _margins(folder: Path) -> None:
    matrix = np.random.default_rng(0).random((6, 20))
    forms = [matrix, matrix.astype(np.float32), matrix.tolist(), [{0: 1.0}, [(1, 2.0)]] * 3]
    if find_spec("dlib"):
        import dlib

        forms.append(dlib.vectors(list(map(dlib.vector, matrix.tolist()))))
    for form in forms:
        for high_order in False, True:
            segmenter = wapyti.SequenceSegmenter(high_order=high_order, epsilon=100)
            segmenter.fit([form], [[(1, 3)]]).predict([form, form])
            segmenter.predict_single(form)
    labeler = wapyti.SequenceLabeler(
        lambda x, y, t: [(y[0], 1.0)] * 99, n_features=2, n_labels=2, epsilon=100
    )
    labeler.fit([[0, 1]], [[0, 1]]).predict([[0, 1]])


def _cluster_part(folder: Path) -> None:
    """A worker's calls, which need no cluster."""
    options = Options()
    model = wapyti.train(_sequences(3), pattern=SHARED, maxiter=2).parameters
    data = read_dataset(_sequences(3), make_plan(None, model, options), options, Monitor())
    n = model.observations.size
    part = Part(
        Likelihood(data.corpus, n, model.labels.size, Team(1)), np.arange(n, dtype=np.int32)
    )
    part.evaluate(0, model.weights.astype(np.float32))
    proposed = part.propose(0, None, 0.1)
    part.conclude(0, 0.1, part.measure(0, proposed, proposed))
    pickle.loads(pickle.dumps(compressed(proposed)))
