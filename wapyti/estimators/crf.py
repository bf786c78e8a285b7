"""A scikit-learn estimator that takes sklearn-crfsuite's input and parameters."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from wapyti.algorithms import SOLVERS, readers
from wapyti.api.model import Model
from wapyti.compiled.jit import Array
from wapyti.errors import DataError, OptionError, WapytiError
from wapyti.estimators.targets import Labels, aligned, labelled, sample_weights
from wapyti.features.attributes import TRANSITIONS, Token, encode
from wapyti.features.corpus import Corpus
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import pack
from wapyti.limits import LABELS
from wapyti.model.formats.wapiti_writer import write_model
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor, Progress
from wapyti.objectives.likelihood.restricted import Allowed, seen_keys
from wapyti.options import ALGORITHMS, Options, checked
from wapyti.tagging.decoder import Settings
from wapyti.tagging.decoding import Decoding
from wapyti.training.assembly import assemble
from wapyti.training.data import Dataset, make_plan

try:
    from sklearn import exceptions
    from sklearn.base import BaseEstimator
except ImportError as error:
    raise ImportError("wapyti.CRF needs scikit-learn: pip install scikit-learn") from error

Sequences = Iterable[Sequence[Token]]
_OPTIONS = {  # a parameter is read by the algorithms that read its option
    **{"c1": "rho1", "c2": "rho2", "C": "svm_c", "num_memories": "histsz"},
    **{"max_linesearch": "maxls", "period": "objwin", "delta": "objwin"},
}


class NotFittedError(WapytiError, exceptions.NotFittedError):
    """The CRF was used before `fit`."""


class CRF(BaseEstimator):
    """A linear-chain CRF that minimises the negative log-likelihood + c1 |w|_1 + c2 |w|^2.

    X is [sequence][position] of tokens, each a dict of str, bool, float or nested values, or a list
    of str. y is [sequence][position] of str. As in sklearn-crfsuite, None takes the default.

    algorithm: "lbfgs"; "l2sgd", whose objective (c1 = 0) L-BFGS also solves; or one of `wapyti
        train -a`. Of those, sgd-l1, bcd and svm train every feature, seen or not.
    c1, c2: the penalties, 0 and 1 by default. c2 is half of the command line's rho2.
    C: svm's weight of the mean loss (100), in place of the penalties.
    max_iterations: no limit by default.
    min_freq: drop features whose values sum to less than this in the training data.
    all_possible_states, all_possible_transitions: also train features that the data lacks.
    num_memories, max_linesearch: L-BFGS's history (6) and tries per line search (20).
    period, delta: stop when the objective falls by less than delta (1e-5) of itself over period
        (10) iterations.
    warm_start: go on from the last fit's weights.
    n_jobs: threads; all cores by default.
    verbose: print each iteration on stderr.

    A parameter that the algorithm does not read is refused.

    After `fit`, `model_` is a `wapyti.Model` in which attribute `a` is the observation `ua`. Its
    history has training errors only if `verbose`.
    """

    model_: Model

    def __init__(
        self,
        algorithm: str | None = None,
        *,
        c1: float | None = None,
        c2: float | None = None,
        C: float | None = None,
        max_iterations: int | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        num_memories: int | None = None,
        max_linesearch: int | None = None,
        period: int | None = None,
        delta: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.algorithm = algorithm
        self.c1 = c1
        self.c2 = c2
        self.C = C
        self.max_iterations = max_iterations
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.num_memories = num_memories
        self.max_linesearch = max_linesearch
        self.period = period
        self.delta = delta
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Sequences,
        y: Labels,
        X_dev: Sequences | None = None,
        y_dev: Labels | None = None,
        *,
        sample_weight: Sequence[float] | None = None,
    ) -> "CRF":
        """`sample_weight` [sequence] scales each one's loss. The dev set's errors are reported."""
        options, sequences = self._options(), list(X)
        start = self.model_.parameters if self.warm_start and hasattr(self, "model_") else None
        model = make_plan(None, start, options).model
        labels, observations = Vocabulary.of(model.labels), model.observation_ids()
        targets, weights = aligned(sequences, y), sample_weights(sample_weight, len(sequences))
        for number in np.flatnonzero(
            weights < 1e-20
        ):  # as if absent, and later ones keep their numbers
            sequences[number] = targets[number] = []
        corpus, mentions = labelled(sequences, targets, labels, observations, True)
        if sample_weight is not None:
            corpus = corpus._replace(importance=weights[[len(tokens) > 0 for tokens in sequences]])
        if corpus.n_sequences == 0 or len(labels) > LABELS:
            raise DataError(f"training needs some tokens, and at most {LABELS:,} labels")
        model = model._replace(labels=labels.strings, observations=observations.strings)
        devel, allowed = None, None
        if (X_dev is None) != (y_dev is None):
            raise DataError("X_dev and y_dev go together")
        if X_dev is not None and y_dev is not None:
            development = list(X_dev)
            targets = aligned(development, y_dev)
            devel = labelled(development, targets, labels, observations, False).corpus
        if options.solver.remote:
            seen = corpus if self.min_freq else corpus._replace(unigrams=mentions)
            allowed = self._allowed(seen, model, observations)
        run = assemble(Dataset(model, corpus), options, allowed, errors=bool(self.verbose))
        trained = run.train(Monitor(self._report), devel=devel)
        self.model_ = Model(trained.model.compacted(), trained.history)
        return self

    def predict(self, X: Sequences) -> list[list[str]]:
        """[sequence][position]: the best labelling of each."""
        names, sequences = np.array(self.classes_, object), list(X)
        return _cut(
            sequences, (names[decoding.paths[0]].tolist() for decoding in self._decode(sequences))
        )

    def predict_marginals(self, X: Sequences) -> list[list[dict[str, float]]]:
        """[sequence][position]: the probability of each label."""
        names, sequences = self.classes_, list(X)
        rows = (decoding.marginals.tolist() for decoding in self._decode(sequences))
        return _cut(
            sequences, ([dict(zip(names, row, strict=True)) for row in part] for part in rows)
        )

    def predict_single(self, xseq: Sequence[Token]) -> list[str]:
        return self.predict([xseq])[0]

    def predict_marginals_single(self, xseq: Sequence[Token]) -> list[dict[str, float]]:
        return self.predict_marginals([xseq])[0]

    def score(self, X: Sequences, y: Labels, sample_weight: Sequence[float] | None = None) -> float:
        """The share of tokens that get their label."""
        predicted = self.predict(X)
        gold = aligned(predicted, y)
        weights = sample_weights(sample_weight, len(gold))
        right = [sum(map(str.__eq__, *pair)) for pair in zip(predicted, gold, strict=True)]
        return float(weights @ right / (weights @ list(map(len, gold)) or 1))

    @property
    def classes_(self) -> list[str]:
        return self._fitted().labels

    @property
    def state_features_(self) -> dict[tuple[str, str], float]:
        """The weights that are not zero, by (attribute, label)."""
        return {
            (name[1:], y): w
            for (name, before, y), w in self._fitted().weights().items()
            if before is None
        }

    @property
    def transition_features_(self) -> dict[tuple[str, str], float]:
        """The weights that are not zero, by (previous label, label)."""
        return {
            (before, y): w
            for (_, before, y), w in self._fitted().weights().items()
            if before is not None
        }

    @property
    def attributes_(self) -> list[str]:
        """Those that have a weight."""
        return list(dict.fromkeys(name for name, _ in self.state_features_))

    @property
    def num_attributes_(self) -> int:
        return len(self.attributes_)

    @property
    def size_(self) -> int:
        """The bytes of `model_` as a file."""
        write_model(self._fitted().parameters, file := io.BytesIO())
        return file.tell()

    def __setstate__(self, state: dict[str, Any]) -> None:
        CRF.__init__(self)  # parameters that came after the pickle take their defaults
        super().__setstate__(state)

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("this CRF is not fitted yet; call fit first")
        return self.model_

    def _decode(self, sequences: list[Sequence[Token]]) -> Iterator[Decoding]:
        decoder = self._fitted().decoder
        corpus = encode(sequences, decoder.encoder.observations, grow=False).corpus
        return decoder.decode(corpus, Settings()) if corpus.n_sequences else iter(())

    def _options(self) -> Options:
        def given(name: str, default: float, within: str = "[0, inf)") -> Any:
            value = getattr(self, name)
            return checked(name, default if value is None else value, type(default), within)

        algo = "l-bfgs" if self.algorithm in (None, "lbfgs", "l2sgd") else self.algorithm
        if algo not in ALGORITHMS:
            raise OptionError(
                f"algorithm {self.algorithm!r} is not available: use lbfgs or l2sgd, svm in place "
                f"of ap, pa and arow, or one of {', '.join(ALGORITHMS)}"
            )
        self._refuse_unread(algo)
        by_objective = algo == "l-bfgs"  # the other solvers keep the command line's rule
        rule = {"stopwin": 0, "objwin": given("period", 10) + 1, "stopeps": given("delta", 1e-5)}
        return Options(
            algo=algo,
            rho1=0.0 if self.algorithm == "l2sgd" else given("c1", 0.0),
            rho2=2 * given("c2", 1.0),
            svm_c=given("C", 100.0, "(0, 1e12]"),
            maxiter=given("max_iterations", 0),
            histsz=given("num_memories", 6, "[1, 1000]"),
            maxls=given("max_linesearch", 20, "[1, inf)"),
            nthread=None if self.n_jobs in (None, -1) else given("n_jobs", 1, "[1, 4096]"),
            **(rule if by_objective else {}),
        )

    def _refuse_unread(self, algo: str) -> None:
        unread = [name for name, option in _OPTIONS.items() if algo not in readers(option)]
        unread += ["c1"] * (self.algorithm == "l2sgd")
        if not SOLVERS[algo].remote:  # it trains every feature
            unread.append("min_freq")
            for name in ("all_possible_states", "all_possible_transitions"):
                if getattr(self, name) not in (None, True):
                    raise OptionError(f"{algo} trains every feature, so {name} cannot be False")
        for name in unread:
            if getattr(self, name):
                raise OptionError(
                    f"{name} has no effect on {self.algorithm or 'lbfgs'}; leave it out"
                )

    def _allowed(
        self, corpus: Corpus, model: Parameters, observations: Vocabulary
    ) -> Allowed | None:
        least = checked("min_freq", self.min_freq or 0, float)
        any_state = bool(self.all_possible_states) and least <= 0
        any_transition = bool(self.all_possible_transitions) and least <= 0
        if any_state and any_transition:
            return None
        keys = [seen_keys(corpus, least), model.weights.keys]
        if any_transition:
            previous, label = np.divmod(np.arange(model.labels.size**2), model.labels.size)
            keys.append(pack(observations.find(*TRANSITIONS), previous, label))
        merged = np.sort(np.concatenate(keys), kind="stable")
        return Allowed(merged[np.diff(merged, prepend=-1) > 0], any_state)

    def _report(self, progress: Progress) -> None:
        if self.verbose:
            print(progress, file=sys.stderr)


class _BySequence(list):
    """A list that NumPy takes as one item per sequence, as `cross_val_predict` needs."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self, object, len(self))

    def tolist(self) -> list[Any]:
        return list(self)


def _cut(sequences: list[Sequence[Token]], parts: Iterable[list[Any]]) -> list[list[Any]]:
    """Results by token, as a list for each sequence."""
    results = chain.from_iterable(list(parts))
    return _BySequence(list(islice(results, len(sequence))) for sequence in sequences)
