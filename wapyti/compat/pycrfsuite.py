"""python-crfsuite's interface: `from wapyti.compat import pycrfsuite`."""

import time
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from wapyti.api.tagger import BadInput, Tagger, lengths_differ
from wapyti.errors import DataError, OptionError, WapytiError
from wapyti.features.attributes import Encoded, encode
from wapyti.features.sequences import tokens_of
from wapyti.features.strings import to_str
from wapyti.features.vocabulary import Vocabulary
from wapyti.files import Path, check_output
from wapyti.model.formats.crfsuite import save_crfsuite
from wapyti.recipes import CRFSUITE_ALGORITHMS, PARAMETERS, defaults, make_recipe

if TYPE_CHECKING:
    from wapyti.training.crfsuite_log import TrainingLog

__all__ = ["BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]

CRFSUITE_VERSION = "0.12.2"  # whose files and parameters these are
CRFSuiteError = WapytiError

_LONG_NAMES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_NO_EFFECT = "No effect: wapyti takes its own steps to the same optimum."
_HELP = {
    "min_freq": "Drop features whose values sum to less than this.",
    "all_possible_states": "Also train pairs of attribute and label that the data lacks.",
    "all_possible_transitions": "Also train pairs of labels that the data lacks.",
    "c1": "The weight of the L1 penalty.",
    "c2": "The weight of the L2 penalty.",
    "max_iterations": "Stop after so many iterations.",
    "num_memories": "The steps that L-BFGS remembers.",
    "epsilon": "Stop when the gradient (lbfgs) or the mean loss (ap, pa, arow) is this small.",
    "period": "The iterations over which delta is measured.",
    "delta": "Stop when the objective falls by less than this share of itself.",
    "max_linesearch": "The most tries in a line search.",
    "pa_type": "0: no slack. 1: PA-I, whose steps are at most c. 2: PA-II, whose steps c damps.",
    "c": "The aggressiveness of PA-I and PA-II.",
    "error_sensitive": "Ask for a margin that grows with the number of wrong labels.",
    "averaging": "Give the mean of the weights over all steps.",
    "variance": "Each weight's variance at the start.",
    "gamma": "How much a change of the weights costs, beside the loss.",
}


class ItemSequence(list):
    """The tokens of a sequence. A plain list of them does as well."""

    def __init__(self, pyseq: Iterable[Any]) -> None:
        super().__init__(x.copy() if isinstance(x, dict | list) else x for x in tokens_of(pyseq))

    def items(self) -> list[dict[str, float]]:
        """Each token's attributes and their values."""
        corpus, mentions = encode([self], seen := Vocabulary(), grow=True)
        names, rows = [to_str(name[1:]) for name in seen.strings.tolist()], corpus.unigrams
        items = [
            {names[i]: 0.0 for i in mentions.ids[a:b]}
            for a, b in pairwise(mentions.starts.tolist())
        ]
        for item, (a, b) in zip(items, pairwise(rows.starts.tolist()), strict=True):
            for k in range(a, b):
                item[names[rows.ids[k]]] = float(rows.values[k]) if len(rows.values) else 1.0
        return items

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


class BaseTrainer:
    """Collects sequences, and trains a model file on them. `message` gets the log's text."""

    logparser: "TrainingLog | None" = None

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        verbose: bool = True,
    ) -> None:
        self.verbose = verbose
        self.clear()
        self.select("lbfgs" if algorithm is None else algorithm)
        self.set_params(params or {})

    def clear(self) -> None:
        """Forget the sequences."""
        from wapyti.training.examples import Examples  # a program that only tags needs no solver

        self._examples, self._parts = Examples(), list[tuple[Encoded, int]]()

    def append(self, xseq: Any, yseq: Iterable[str], group: int = 0) -> None:
        """Add a sequence. `train` can hold a group out."""
        tokens, labels = tokens_of(xseq), tokens_of(yseq)
        if len(tokens) != len(labels):
            raise DataError(lengths_differ(len(tokens), len(labels)))
        try:
            self._parts.append((self._examples.encode([tokens], [labels]), group))
        except DataError as error:
            cause = str(error).replace("sequence 0", f"sequence {len(self._parts)}", 1)
            raise BadInput(cause) from None

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose lbfgs, l2sgd, ap, pa or arow, with its default parameters."""
        name = _LONG_NAMES.get(algorithm.lower(), algorithm.lower())
        if name not in CRFSUITE_ALGORITHMS or type != "crf1d":
            raise OptionError(f"Bad arguments: algorithm={algorithm!r}, type={type!r}")
        self._algorithm, self._values = name, defaults(name)
        self._names = {PARAMETERS[ours]: ours for ours in self._values}

    def params(self) -> list[str]:
        return list(self._names)

    def get(self, name: str) -> Any:
        return self._values[self._ours(name)]

    def set(self, name: str, value: Any) -> None:
        """A number may be given as text."""
        kind = type(self.get(name))
        try:
            self._values[self._ours(name)] = kind(value if kind is str else float(value))
        except (TypeError, ValueError, OverflowError):
            raise OptionError(f"{name} must be a number, got {value!r}") from None

    def get_params(self) -> dict[str, Any]:
        return {name: self.get(name) for name in self._names}

    def set_params(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            self.set(name, value)

    def help(self, name: str) -> str:
        return _HELP.get(self._ours(name), _NO_EFFECT)

    def train(self, model: Path, holdout: int = -1) -> None:
        """Write the file `model`, unless that is "". The group `holdout` is only scored."""
        from wapyti.training.crfsuite_log import Narrator, TrainingLog
        from wapyti.training.examples import joined

        recipe = make_recipe(self._algorithm, self._values)
        if model:
            check_output(model)
        held = [holdout >= 0 and group == holdout for _, group in self._parts]
        data, devel = (
            joined(
                [part for (part, _), out in zip(self._parts, held, strict=True) if out == side],
                dense=not side,
            )
            for side in (False, True)
        )
        self.logparser = TrainingLog()
        narrator = Narrator(self.logparser, self._tell)
        trained = narrator.train(self._examples, data, devel.corpus, recipe, errors=False)
        began = time.perf_counter()
        if model:
            save_crfsuite(trained.model, model)
        self.logparser.storing_seconds = time.perf_counter() - began
        narrator.say("end", f"Number of active features: {len(trained.model.weights.keys)}\n\n")

    def message(self, message: str) -> None:
        pass

    def _tell(self, event: str, text: str, *more: object) -> None:
        self._event = event, more
        self.message(text)

    def _ours(self, name: str) -> str:
        if name not in self._names:
            known = ", ".join(self._names)
            raise OptionError(f"Parameter not found: {name}; {self._algorithm} takes {known}")
        return self._names[name]


class Trainer(BaseTrainer):
    """If `verbose`, it passes the log to the `on_` methods, which print it."""

    def message(self, message: str) -> None:
        if self.verbose:
            event, more = self._event
            getattr(self, f"on_{event}")(message, *more)

    def _print(self, log: str, *more: object) -> None:
        print(log, end="")

    on_start = on_featgen_progress = on_featgen_end = on_prepared = on_prepare_error = _print
    on_iteration = on_optimization_end = on_end = _print
