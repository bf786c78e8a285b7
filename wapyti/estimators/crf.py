"""A scikit-learn estimator that takes sklearn-crfsuite's input and parameters."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import length_hint
from typing import Any

import numpy as np

from wapyti.api.model import Model
from wapyti.api.tagger import PairWeights, Tagger, for_attributes
from wapyti.choices import checked
from wapyti.compiled.jit import Array
from wapyti.errors import DataError, ModelError, OptionError, WapytiError
from wapyti.estimators.explainable import Explainable
from wapyti.estimators.margin import batches
from wapyti.estimators.views import ModelFile, Views
from wapyti.features.attributes import encode
from wapyti.features.sequences import tokens_of
from wapyti.files import Path, check_output, name_of
from wapyti.kinds import head_of
from wapyti.lazy import cached_property
from wapyti.model.formats.crfsuite import save_crfsuite
from wapyti.model.storage import load_model, save_model
from wapyti.monitor import Progress
from wapyti.recipes import PARAMETERS, make_recipe
from wapyti.tagging.decoder import Settings
from wapyti.tagging.decoding import Decoding
from wapyti.training.crfsuite_log import Narrator, TrainingLog
from wapyti.training.examples import Examples, Labels, Sequences, aligned, sample_weights

try:
    from sklearn import exceptions
    from sklearn.base import BaseEstimator
except ImportError as error:
    raise ImportError("wapyti.CRF needs scikit-learn: pip install scikit-learn") from error

_SAVED = {"algorithm", "warm_start", *PARAMETERS}  # the parameters that shape a model


class NotFittedError(WapytiError, exceptions.NotFittedError):
    """The CRF was used before `fit`."""


class CRF(Explainable, BaseEstimator):
    """A linear-chain CRF, which by default minimises -log-likelihood + c1 |w|_1 + c2 |w|^2.

    X is [sequence][position] of tokens, each a dict of str, bool, float, array or nested values, or
    a list of str; a sequence may also be an array [tokens, values]. y is [sequence][position] of
    str. As in sklearn-crfsuite, None takes the default, and a parameter that the algorithm does not
    read is refused.

    algorithm: "lbfgs"; "l2sgd", whose objective (c1 = 0) L-BFGS also solves; "ap", "pa", "arow"; or
        one of `wapyti train -a`. Of those, sgd-l1, bcd and svm train every feature, seen or not.
    min_freq: drop features whose values sum to less than this in the training data.
    all_possible_states, all_possible_transitions: also train features that the data lacks.
    c1, c2: the penalties, 0 and 1 by default. c2 is half of the command line's rho2.
    max_iterations: 100 for ap, pa and arow, 1000 for l2sgd, and else no limit.
    num_memories, max_linesearch: L-BFGS's history (6) and tries per line search (20).
    epsilon: stop at this gradient, as a share of |w| (lbfgs: 1e-5), mean loss (ap, pa, arow: 0) or
        duality gap (svm: 0.1).
    period, delta: stop when the objective falls by less than delta (1e-5) of itself over period
        (10) iterations.
    linesearch, calibration_*: they choose CRFsuite's steps to the optimum, so here they only warn.
    pa_type, c, error_sensitive, averaging: pa's kind (0, 1 or 2; 1), its aggressiveness (1),
        whether its margin grows with the errors (True), and whether it gives mean weights (True).
    variance, gamma: arow's first variance (1) and its cost of change (1).
    verbose: print each iteration on stderr.
    model_filename: a file that `fit` writes for CRFsuite, and that is read if `fit` has not run.
    keep_tempfiles: keep the file that `modelfile` makes when there is no `model_filename`.
    trainer_cls: a python-crfsuite Trainer class to train with, for its hooks.
    C: svm's weight of the mean loss (100), in place of the penalties.
    warm_start: go on from the last fit's weights.
    n_jobs: threads; all cores by default.

    After `fit`, `model_` is a `wapyti.Model` that takes the same sequences; in its weights,
    attribute `a` is the observation `ua`. Its history has training errors only if `verbose`. The
    other attributes that end in `_` are None until then.
    """

    training_log_: TrainingLog | None = None

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: Path | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
        *,
        C: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.num_memories = num_memories
        self.epsilon = epsilon
        self.period = period
        self.delta = delta
        self.linesearch = linesearch
        self.max_linesearch = max_linesearch
        self.calibration_eta = calibration_eta
        self.calibration_rate = calibration_rate
        self.calibration_samples = calibration_samples
        self.calibration_candidates = calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type = pa_type
        self.c = c
        self.error_sensitive = error_sensitive
        self.averaging = averaging
        self.variance = variance
        self.gamma = gamma
        self.verbose = verbose
        self.model_filename = model_filename
        self.keep_tempfiles = keep_tempfiles
        self.trainer_cls = trainer_cls
        self.C = C
        self.warm_start = warm_start
        self.n_jobs = n_jobs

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
        if (X_dev is None) != (y_dev is None):
            raise DataError("X_dev and y_dev go together")
        given = {name: x for name in PARAMETERS if (x := getattr(self, name)) is not None}
        n_threads = None
        if self.n_jobs not in (None, -1):
            n_threads = checked("n_jobs", self.n_jobs, int, "[1, 4096]")
        if self.model_filename is not None:
            check_output(self.model_filename)
        if self.trainer_cls is not None:
            if sample_weight is not None or self.warm_start or n_threads:
                raise OptionError("a trainer_cls takes no sample_weight, warm_start or n_jobs")
            self._fit_by_trainer(given, [(X, y), (X_dev, y_dev)][: 1 + (X_dev is not None)])
        else:
            recipe = make_recipe(self.algorithm or "lbfgs", given, n_threads)
            warm = self.warm_start and hasattr(self, "model_")
            examples = Examples(self.model_.parameters if warm else None)
            dense = recipe.options.solver.restricts  # the others read sparse entries only
            data, devel = examples.encode(X, y, sample_weight, dense=dense), None
            if X_dev is not None and y_dev is not None:
                devel = examples.encode(X_dev, y_dev, grow=False).corpus
            narrator = Narrator(TrainingLog(), callback=self._report)
            trained = narrator.train(examples, data, devel, recipe, errors=bool(self.verbose))
            self.model_ = Model(trained.model.compacted(), trained.history)
            self.training_log_ = narrator.log
        if self.model_filename is not None:
            save_crfsuite(self.model_.parameters, self.model_filename)
        return self

    def predict(self, X: Sequences) -> list[list[str]]:
        """[sequence][position]: the best labelling of each."""
        names, sequences = np.array(self.model_.labels, object), list(map(tokens_of, X))
        return _cut(
            sequences, (names[decoding.paths[0]].tolist() for decoding in self._decode(sequences))
        )

    def predict_marginals(self, X: Sequences) -> list[list[dict[str, float]]]:
        """[sequence][position]: the probability of each label."""
        names, sequences = self.model_.labels, list(map(tokens_of, X))
        rows = (decoding.marginals.tolist() for decoding in self._decode(sequences))
        return _cut(
            sequences, ([dict(zip(names, row, strict=True)) for row in part] for part in rows)
        )

    def predict_single(self, xseq: Iterable[Any]) -> list[str]:
        return self.model_.decoder.sentences.tag(tokens_of(xseq))

    def predict_marginals_single(self, xseq: Iterable[Any]) -> list[dict[str, float]]:
        names, rows = self.model_.labels, self.model_.decoder.sentences.marginals(tokens_of(xseq))
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

    def score(self, X: Sequences, y: Labels, sample_weight: Sequence[float] | None = None) -> float:
        """The share of tokens that get their label."""
        pairs = list(aligned(self.predict(X), y))
        weights = np.ones(len(pairs)) if sample_weight is None else sample_weight
        shares = sample_weights(weights, len(pairs))
        right = [sum(map(str.__eq__, *pair)) for pair in pairs]
        return float(shares @ right / (shares @ [len(gold) for _, gold in pairs] or 1))

    def save(self, path: Path) -> None:
        """Write a model file: CRFsuite's if the name ends in .crfsuite, and else our own.

        Ours also keeps the parameters.
        """
        given = {name: x for name in sorted(_SAVED) if (x := getattr(self, name)) is not None}
        note = json.dumps(given, default=lambda number: number.item())  # NumPy's types
        model = self.model_.parameters
        save_model(model._replace(patterns=model.patterns._replace(note=note.encode())), path)

    @classmethod
    def load(cls, path: Path) -> "CRF":
        """Read what `save` or CRFsuite wrote."""
        model, given = for_attributes(load_model(path), name_of(path)), None
        with suppress(ValueError, RecursionError):
            given = json.loads(model.patterns.note or b"{}")
        if not isinstance(given, dict) or given.keys() - _SAVED:
            raise ModelError(f"{name_of(path)}: its %note line does not hold a CRF's parameters")
        crf = cls(**given)
        crf.model_ = Model(model._replace(patterns=model.patterns._replace(note=b"")))
        return crf

    @cached_property
    def model_(self) -> Model:
        """`fit` sets it. Until then it is what `model_filename` holds."""
        if (path := self.model_filename) is None or not head_of(path):
            raise NotFittedError("this CRF is not fitted yet; call fit first")
        return CRF.load(path).model_

    @property
    def classes_(self) -> list[str] | None:
        return (views := self._views()) and list(views.model.labels)

    @property
    def state_features_(self) -> PairWeights | None:
        """The weights that are not zero, by (attribute, label)."""
        return (views := self._views()) and views.weights[0]

    @property
    def transition_features_(self) -> PairWeights | None:
        """The same by (previous label, label)."""
        return (views := self._views()) and views.weights[1]

    @property
    def attributes_(self) -> list[str] | None:
        """Those that have a weight."""
        return (views := self._views()) and list(views.attributes)

    @property
    def num_attributes_(self) -> int | None:
        return (views := self._views()) and len(views.attributes)

    @property
    def size_(self) -> int | None:
        """The bytes of the model as CRFsuite's file."""
        return (views := self._views()) and views.size

    @property
    def tagger_(self) -> Tagger | None:
        return (views := self._views()) and views.tagger

    @property
    def modelfile(self) -> ModelFile:
        """Its `name` is that of the model as CRFsuite's file."""
        if self.model_filename is not None or not (views := self._views()):
            return ModelFile(self.model_filename)
        return views.file(self.keep_tempfiles)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    # A pickle holds plain data and the model file, so it opens in every later release.
    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_kept_views"}
        if hasattr(self, "model_"):
            state["model_"] = self.model_.__getstate__()
        if isinstance(self.training_log_, TrainingLog):
            state["training_log_"] = self.training_log_.plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        CRF.__init__(self)  # parameters that came after the pickle take their defaults
        for name in state.keys() - {"_sklearn_version"}:
            setattr(self, name, state[name])
        if isinstance(model := state.get("model_"), dict):
            self.model_ = Model.__new__(Model)
            self.model_.__setstate__(model)
        elif model:  # as 0.1.1 stored it
            self.model_ = Model(for_attributes(model.parameters, "pickled CRF"), model.history)
        if isinstance(log := state.get("training_log_"), dict):
            self.training_log_ = TrainingLog.of(log)

    def _views(self) -> Any:
        """The Views of `model_`, or None if there is none."""
        if not hasattr(self, "model_"):
            return None
        if (kept := vars(self).get("_kept_views")) is None or kept.model is not self.model_:
            kept = self._kept_views = Views(self.model_)
        return kept

    def _decode(self, sequences: list[Any]) -> Iterator[Decoding]:
        decoder = self.model_.decoder
        observations = decoder.encoder.observations
        for batch in batches(list(map(length_hint, sequences))):
            corpus = encode(sequences[batch], observations, False, number=batch.start).corpus
            if corpus.n_sequences:
                yield from decoder.decode(corpus, Settings())

    def _fit_by_trainer(self, given: dict[str, Any], groups: list[tuple[Any, Any]]) -> None:
        params = {PARAMETERS[name]: value for name, value in given.items()}
        trainer = self.trainer_cls(algorithm=self.algorithm, params=params, verbose=self.verbose)
        for group, (X, y) in enumerate(groups):
            for tokens, labels in aligned(X, y):
                trainer.append(tokens, labels, group)
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := os.path.join(folder, "model"), holdout=group or -1)
            self.model_, self.training_log_ = CRF.load(path).model_, trainer.logparser

    def _report(self, progress: Progress) -> None:
        if self.verbose:
            print(progress, file=sys.stderr)


class _BySequence(list):
    """A list that NumPy takes as one item per sequence, as `cross_val_predict` needs."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self, object, len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def tolist(self) -> list[Any]:
        return list(self)


def _cut(sequences: list[Any], parts: Iterable[list[Any]]) -> list[list[Any]]:
    """Results by token, as a list for each sequence."""
    results = chain.from_iterable(list(parts))
    return _BySequence(list(islice(results, len(sequence))) for sequence in sequences)
