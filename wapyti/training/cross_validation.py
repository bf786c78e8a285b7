"""k-fold cross-validation over a grid of options and pattern files, and the ablation."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from wapyti.choices import checked
from wapyti.cluster import Scheduler
from wapyti.compiled.jit import Array
from wapyti.compiled.rows import distinct
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, OptionError
from wapyti.evaluation.schemes import read_scheme
from wapyti.evaluation.scoring import score
from wapyti.evaluation.significance import p_values
from wapyti.features.corpus import take
from wapyti.features.memory import is_list
from wapyti.features.patterns import Patterns
from wapyti.features.reading import Source
from wapyti.features.strings import to_str
from wapyti.lattice.weights import no_weights
from wapyti.monitor import Advance, Monitor, log
from wapyti.options import TUNABLE, Options, unread
from wapyti.training.assembly import Trained, assemble
from wapyti.training.budget import check_memory
from wapyti.training.cv_table import Row, Table, Worth
from wapyti.training.data import Dataset, drop_rare, make_plan, source_name
from wapyti.training.folds import Silent, training_part
from wapyti.training.sample import Sample

METRICS = ("accuracy", "f1")


class Method(NamedTuple):
    folds: int
    metric: str  # that picks the best
    scheme: str
    ablate: bool


class Trial(NamedTuple):
    setting: dict[str, Any]  # as the grid gives it
    options: Options
    patterns: Patterns | None


class _Outcome(NamedTuple):
    trial: Trial
    row: Row
    predicted: Array  # int32 [tokens]


class _Walk(NamedTuple):
    """Settings that one fold tries in turn, each starting from the weights of the last."""

    training: Array  # sequence numbers
    test: Array
    settings: list[tuple[int, Options]]


class Search:
    """Call `read`, then `run`, and then perhaps `refit`.

    `load` makes patterns of `pattern`, and of each value that the grid has under that name.
    """

    def __init__(
        self,
        options: Options,
        grid: Mapping[str, Sequence[Any]],
        pattern: Any,
        load: Callable[[Any], Patterns | None],
        method: Method,
        monitor: Monitor,
    ) -> None:
        folds, metric, scheme, ablate = method
        self.options, self.monitor = options, monitor
        self.metric, self.scheme, self.ablate = metric, scheme, checked("ablate", ablate, bool)
        self.folds = checked("folds", folds, int, "[2, inf)")
        if metric not in METRICS:
            raise OptionError(f"metric must be accuracy or f1, got {metric!r}")
        if options.clip:
            raise OptionError("--clip refines a model, and cross-validation starts from none")
        self.trials = _trials(options, grid, pattern, load)
        for trial in self.trials:
            make_plan(trial.patterns, None, trial.options)  # each is checked
            if ablate and len(trial.patterns.items if trial.patterns else ()) < 2:
                raise OptionError("an ablation needs at least two patterns")

    def unread(self, given: Mapping[str, Any], refits: bool) -> dict[str, str]:
        """Why, for each given option that makes no difference."""
        reasons = {name: "the grid varies it" for name in given if name in self.trials[0].setting}
        if self.options.compact and not refits:
            reasons["compact"] = "no model is asked for"
        return reasons | unread(given, [trial.options for trial in self.trials])

    def read(self, source: Source) -> None:
        """Refuses now what would otherwise fail after some training."""
        log.info("* Load training data")
        self.sample = Sample(source, self.options, self.monitor)
        self._encoded: dict[Patterns | None, Dataset] = {}
        for trial in reversed(self.trials):
            check_memory(
                self._encode(trial.patterns), trial.options, Team(trial.options.nthread).size
            )
        data = self._encode(self.trials[0].patterns)
        self.labels, self._gold = data.model.labels, data.corpus.gold
        try:
            self._scheme = read_scheme(self.labels.tolist(), self.scheme)
        except DataError as error:
            raise DataError(f"{source_name(source)}: {error}") from None
        self._fold_of = self.sample.folds(self.folds, [trial.patterns for trial in self.trials])
        self._token_folds = np.repeat(self._fold_of, np.diff(data.corpus.bounds))
        self._known = np.flatnonzero(self._gold >= 0)  # only these are scored
        self._bounds = distinct(np.searchsorted(self._known, data.corpus.bounds))

    def run(self, cluster: Scheduler | None) -> Table:
        log.info("* Cross-validate %d settings on %d folds", len(self.trials), self.folds)
        with self.monitor.counting("model", len(self.trials) * self.folds) as advance:
            outcomes = self._try(self.trials, cluster, advance)
        self.best = max(outcomes, key=self._metric)
        report = self.best.row.report
        if report.has_entities:
            log.log(
                logging.WARNING if report.strays else logging.INFO,
                "    scheme: %s",
                report.scheme_note(),
            )
        ablation = self._ablation(cluster) if self.ablate else []
        bounds = self.sample.given_bounds()
        predict = partial(_named, self.labels.tolist(), self.best.predicted, bounds)
        rows = [outcome.row for outcome in outcomes]
        return Table(rows, self.best.row, ablation, self.metric, self.folds, predict)

    def refit(self) -> Trained:
        """The best setting's model on all the data: the one that `train` gives."""
        _, options, patterns = self.best.trial
        log.info("* Train the best setting on all the data")
        data = drop_rare(self._encode(patterns), options.min_count)
        return assemble(data, options).train(self.monitor)

    def _ablation(self, cluster: Scheduler | None) -> list[Worth]:
        _, options, patterns = self.best.trial
        assert patterns is not None
        items, whole, worths = patterns.items, self.best, []
        again = len({trial.options for trial in self.trials}) > 1  # it may have had a warm start
        log.info("* Leave out each of %d patterns", len(items))
        with self.monitor.counting("model", (len(items) + again) * self.folds) as advance:
            if again:
                (whole,) = self._try([whole.trial], cluster, advance)
            for k, source in enumerate(to_str(pattern.source) for pattern in items):
                others = patterns._replace(items=items[:k] + items[k + 1 :])
                (less,) = self._try([Trial({"without": source}, options, others)], cluster, advance)
                sides = (x[self._known] for x in (self._gold, whole.predicted, less.predicted))
                chances = p_values(self._scheme, self._bounds, *sides)
                worth = self._metric(whole) - self._metric(less)
                worths.append(Worth(source, worth, chances[METRICS.index(self.metric)], less.row))
        return sorted(worths, key=lambda item: -item.worth)

    def _metric(self, outcome: _Outcome) -> float:
        return getattr(outcome.row.report, self.metric)

    def _encode(self, patterns: Patterns | None) -> Dataset:
        """Only the last is kept."""
        if patterns not in self._encoded:
            self._encoded.clear()
            self._encoded[patterns] = self.sample.encode(patterns)
        return self._encoded[patterns]

    def _try(
        self, trials: list[Trial], cluster: Scheduler | None, advance: Advance
    ) -> list[_Outcome]:
        predicted = np.empty((len(trials), len(self._gold)), np.int32)
        active = np.zeros(len(trials))
        for patterns in dict.fromkeys(trial.patterns for trial in trials):
            settings = [(i, t.options) for i, t in enumerate(trials) if t.patterns == patterns]
            for fold, i, labels, n_active in self._results(patterns, settings, cluster):
                if self.monitor.interrupted:
                    raise KeyboardInterrupt
                predicted[i, self._token_folds == fold] = labels
                active[i] += n_active / self.folds
                named = " ".join(f"{name}={value}" for name, value in trials[i].setting.items())
                log.info("    fold %d  %s", fold + 1, named)
                advance(1)
        return list(map(self._outcome, trials, predicted, active.tolist()))

    def _results(
        self,
        patterns: Patterns | None,
        settings: list[tuple[int, Options]],
        cluster: Scheduler | None,
    ) -> Iterator[tuple[int, int, Array, int]]:
        # Weights carry over between settings that differ only in their penalties, sparsest first.
        chains: dict[object, list[tuple[int, Options]]] = {}
        for i, options in sorted(settings, key=lambda s: (-s[1].rho1, -s[1].rho2)):
            key = replace(options, rho1=0, rho2=0) if options.solver.warm else i
            chains.setdefault(key, []).append((i, options))
        paths, fold_of, data = list(chains.values()), self._fold_of, self._encode(patterns)
        if cluster is not None:
            from wapyti.cluster.independent_jobs import count_slots, map_on_cluster

            if count_slots(cluster) >= 2 * len(paths) * self.folds:  # workers would sit idle
                paths = [[setting] for path in paths for setting in path]
        parts = [
            (np.flatnonzero(fold_of != f), np.flatnonzero(fold_of == f)) for f in range(self.folds)
        ]
        walks = [_Walk(*part, path) for part in parts for path in paths]
        results: Iterator[Iterable[tuple[int, Array, int]]]
        if cluster is not None:
            results = map_on_cluster(cluster, _walk_all, data, walks)
        else:
            results = (_walk(data, walk, Silent(self.monitor)) for walk in walks)
        for n, outcomes in enumerate(results):
            for outcome in outcomes:
                yield n // len(paths), *outcome

    def _outcome(self, trial: Trial, predicted: Array, active: float) -> _Outcome:
        gold, guess, folds = (x[self._known] for x in (self._gold, predicted, self._token_folds))
        report = score(self.labels.tolist(), gold, guess, self._bounds, self.scheme)
        accuracies = np.bincount(folds, gold == guess) / np.maximum(np.bincount(folds), 1)
        row = Row(dict(trial.setting), report, float(accuracies.std()), active)
        return _Outcome(trial, row, predicted)


def _trials(
    options: Options,
    grid: Mapping[str, Sequence[Any]],
    pattern: Any,
    load: Callable[[Any], Patterns | None],
) -> list[Trial]:
    for name, values in grid.items():
        if name not in (*TUNABLE, "pattern"):
            raise OptionError(f"the grid cannot vary {name!r}, only pattern, {', '.join(TUNABLE)}")
        if not is_list(values) or not len(values):
            raise OptionError(f"the grid needs a list of values for {name}")
    varied = {name: values for name, values in grid.items() if name != "pattern"}
    settings = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    tried = [replace(options, **setting) for setting in settings]
    for name, reason in unread(dict.fromkeys(varied, True), tried).items():
        raise OptionError(f"the grid cannot vary {name}: {reason}")
    sources = [pattern] * (pattern is not None) + list(grid.get("pattern", ())) or [None]
    loaded = [None if source is None else load(source) for source in sources]
    return [
        Trial({"pattern": source, **setting} if "pattern" in grid else setting, each, patterns)
        for source, patterns in zip(sources, loaded, strict=True)
        for setting, each in zip(settings, tried, strict=True)
    ]


def _named(labels: list[bytes], predicted: Array, bounds: Array) -> list[list[str]]:
    names = np.array(list(map(to_str, labels)), object)[predicted].tolist()
    return [names[a:b] for a, b in pairwise(bounds.tolist())]


def _walk_all(data: Dataset, walk: _Walk) -> list[tuple[int, Array, int]]:
    """On a worker, which runs as many of these at once as it has threads."""
    settings = [(i, replace(options, nthread=options.nthread or 1)) for i, options in walk.settings]
    return list(_walk(data, walk._replace(settings=settings), Silent(Monitor())))


def _walk(data: Dataset, walk: _Walk, monitor: Monitor) -> Iterator[tuple[int, Array, int]]:
    """For each setting: its number, the test labels it predicts, and its active weights."""
    options = walk.settings[0][1]
    training, seen = training_part(data, walk.training, options)
    run = assemble(training, options)
    predict, weights = run.predictor(take(data.corpus, walk.test)), no_weights()
    for i, options in walk.settings:
        run = run._replace(options=replace(options, compact=False))  # the test part's ids must hold
        weights = run.train(monitor, weights).model.weights
        yield i, seen[predict(weights)], len(weights.keys)
