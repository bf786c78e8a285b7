"""A training run told as CRFsuite tells it: its text, and python-crfsuite's `logparser`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.features.attributes import Encoded
from wapyti.features.corpus import Corpus
from wapyti.features.strings import to_str
from wapyti.monitor import Monitor, Progress
from wapyti.recipes import Recipe
from wapyti.training.assembly import Trained
from wapyti.training.examples import Examples

Info = dict[str, Any]


class LabelScore(NamedTuple):
    match: int
    model: int
    ref: int
    precision: float | None  # None, like the next two, if no gold token has the label
    recall: float | None
    f1: float | None


@dataclass(repr=False)
class TrainingLog:
    iterations: list[Info] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    featgen_percent: int = 0
    featgen_num_features: int | None = None
    featgen_seconds: float | None = None
    training_seconds: float | None = None
    storing_seconds: float | None = None

    @property
    def last_iteration(self) -> Info | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def last_log(self) -> str:
        return "".join(self.log[-1:])

    def plain(self) -> dict[str, Any]:
        """Its fields, with none of our classes in them."""
        return vars(self) | {"iterations": _with_scores(self.iterations, tuple)}

    @classmethod
    def of(cls, plain: dict[str, Any]) -> "TrainingLog":
        log = cls(**plain)
        log.iterations = _with_scores(log.iterations, LabelScore._make)
        return log


def _with_scores(iterations: list[Info], make: Callable[[Any], tuple]) -> list[Info]:
    return [i | {"scores": {y: make(row) for y, row in i["scores"].items()}} for i in iterations]


class Narrator(Monitor):
    """Fills a log. `tell(event, text, ...)` hears of each of python-crfsuite's events."""

    def __init__(
        self,
        log: TrainingLog,
        tell: Callable[..., object] | None = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        super().__init__(callback)
        self.log, self._tell = log, tell

    def say(self, event: str, text: str, *more: object) -> None:
        self.log.log.append(text)
        if self._tell:
            self._tell(event, text, *more)

    def train(
        self, examples: Examples, data: Encoded, devel: Corpus | None, recipe: Recipe, errors: bool
    ) -> Trained:
        log, began = self.log, time.perf_counter()
        self.say("start", f"Training on {data.corpus.n_sequences} sequences\n")
        self.say("featgen_progress", "\nFeature generation\n", 0)
        run, log.featgen_num_features = examples.prepare(data, recipe, errors)
        log.featgen_percent, log.featgen_seconds = 100, time.perf_counter() - began
        self.say("featgen_progress", "\n", 100)
        text = f"Number of features: {log.featgen_num_features}\n"
        self.say("featgen_end", f"{text}Seconds required: {log.featgen_seconds:.3f}\n")
        self.say("prepared", f"\nOptimization by {recipe.options.algo}\n\n")
        self._devel = devel if devel and devel.n_sequences else None
        self._labels = [to_str(label) for label in run.model.labels.tolist()]
        return run.train(self, devel=self._devel)

    def measured(self, squares: float, held_out: Array | None) -> None:
        self._info: Info = {"feature_norm": squares**0.5, "scores": {}}
        if self._devel and held_out is not None:
            self._info |= _scores(self._devel, held_out, self._labels)

    def report(self, progress: Progress) -> None:
        super().report(progress)
        info = {"num": progress.iteration, "loss": progress.objective, **self._info}
        info |= {"active_features": progress.active, "time": progress.seconds}
        self.log.iterations.append(info)
        self.log.training_seconds = progress.total_seconds
        self.say("iteration", _describe(info), info)

    def stopped(self, reason: str) -> None:
        super().stopped(reason)
        seconds = self.log.training_seconds = self.log.training_seconds or 0.0
        text = f"Stopped: {reason}\nTotal seconds required for training: {seconds:.3f}\n\n"
        self.say("optimization_end", text)


def _scores(corpus: Corpus, found: Array, labels: list[str]) -> Info:
    gold, right, scores = corpus.gold, corpus.gold == found, {}
    counts = [np.bincount(y, minlength=len(labels)) for y in (gold[right], found, gold[gold >= 0])]
    for label, (match, model, ref) in zip(labels, np.transpose(counts).tolist(), strict=True):
        rates = (
            (match / (model or 1), match / ref, 2 * match / (model + ref)) if ref else [None] * 3
        )
        scores[label] = LabelScore(match, model, ref, *rates)
    info: Info = {"scores": scores}
    for name in LabelScore._fields[3:]:
        info[f"avg_{name}"] = sum(getattr(row, name) or 0 for row in scores.values()) / len(labels)
    whole = np.logical_and.reduceat(right, corpus.bounds[:-1])
    for name, hits in ("item", right), ("instance", whole):
        share = Fraction(int(hits.sum()), len(hits))
        info |= {f"{name}_accuracy": share, f"{name}_accuracy_float": float(share)}
    return info


def _describe(info: Info) -> str:
    lines = [f"***** Iteration #{info['num']} *****"]
    lines += [] if info["loss"] is None else [f"Loss: {info['loss']:f}"]
    lines += [f"Feature norm: {info['feature_norm']:f}"]
    lines += [f"Active features: {info['active_features']}"]
    lines += [f"Seconds required for this iteration: {info['time']:.3f}"]
    if info["scores"]:
        lines += ["Performance by label (#match, #model, #ref) (precision, recall, F1):"]
        for label, row in info["scores"].items():
            rates = ", ".join("******" if rate is None else f"{rate:.4f}" for rate in row[3:])
            lines += [f"    {label}: {row[:3]} ({rates})"]
        means = ", ".join(f"{info[f'avg_{name}']:f}" for name in LabelScore._fields[3:])
        lines += [f"Macro-average precision, recall, F1: ({means})"]
        for name in "item", "instance":
            share = info[f"{name}_accuracy"]
            ratio = f"{share.numerator} / {share.denominator}"
            lines += [f"{name.title()} accuracy: {ratio} ({float(share):.4f})"]
    return "\n".join([*lines, "\n"])
