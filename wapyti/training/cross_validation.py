"""k-fold cross-validation over a grid of options, with features extracted once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, OptionError
from wapyti.evaluation.report import Report
from wapyti.evaluation.scoring import score
from wapyti.features.corpus import Corpus, take
from wapyti.features.memory import is_list
from wapyti.features.patterns import Patterns
from wapyti.lattice.weights import no_weights
from wapyti.monitor import Monitor, Progress, log
from wapyti.options import TUNABLE, Options, checked, unread
from wapyti.training.assembly import Trained, assemble
from wapyti.training.budget import check_memory
from wapyti.training.data import (
    Dataset,
    Source,
    count_observations,
    drop_rare,
    make_plan,
    read_dataset,
    renumber_observations,
    source_name,
)

METRICS = ("accuracy", "f1")


class Row(NamedTuple):
    setting: dict[str, Any]
    report: Report  # of all folds' predictions together
    spread: float  # the standard deviation of the folds' accuracies
    active: float  # weights that are not zero, on average


class Table(NamedTuple):
    rows: list[Row]
    best: Row

    def __str__(self) -> str:
        cells = [
            [*self.best.setting, "accuracy", "+/-", "precision", "recall", "f1", "weights", ""]
        ]
        for row in self.rows:
            report = row.report
            rates = report.accuracy, row.spread, report.precision, report.recall, report.f1
            marks = f"{row.active:.0f}", "best" * (row is self.best)
            cells.append(
                [*map(str, row.setting.values()), *(f"{100 * r:.2f}" for r in rates), *marks]
            )
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in cells)


class _Walk(NamedTuple):
    """Settings that one fold tries in turn, each starting from the weights of the last."""

    training: Array  # sequence numbers
    test: Array
    settings: list[tuple[int, Options]]


class Search:
    def __init__(
        self,
        options: Options,
        grid: Mapping[str, Sequence[Any]],
        folds: int,
        metric: str,
        monitor: Monitor,
    ) -> None:
        self.options, self.metric, self.monitor = options, metric, monitor
        self.folds = checked("folds", folds, int, "[2, inf)")
        if metric not in METRICS:
            raise OptionError(f"metric must be accuracy or f1, got {metric!r}")
        for name, values in grid.items():
            if name not in TUNABLE:
                raise OptionError(f"the grid cannot vary {name!r}, only {', '.join(TUNABLE)}")
            if not is_list(values) or not len(values):
                raise OptionError(f"the grid needs a list of values for {name}")
        self.grid = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        self.settings = [replace(options, **setting) for setting in self.grid]
        for name, reason in unread(dict.fromkeys(grid, True), self.settings).items():
            raise OptionError(f"the grid cannot vary {name}: {reason}")
        if options.clip:
            raise OptionError("--clip refines a model, and cross-validation starts from none")

    def unread(self, given: Mapping[str, Any], refits: bool) -> dict[str, str]:
        """Why, for each given option that makes no difference."""
        reasons = {name: "the grid varies it" for name in given if name in self.grid[0]}
        if self.options.compact and not refits:
            reasons["compact"] = "no model is asked for"
        return reasons | unread(given, self.settings)

    def run(self, source: Source, patterns: Patterns | None, cluster: str | None) -> Table:
        plans = [make_plan(patterns, None, options) for options in self.settings]  # each is checked
        log.info("* Load training data")
        self.data = data = read_dataset(source, plans[0], self.options, self.monitor)
        corpus = data.corpus
        if corpus.n_sequences < self.folds:
            cause = f"{corpus.n_sequences} sequences are too few for {self.folds} folds"
            raise DataError(f"{source_name(source)}: {cause}")
        for options in self.settings:
            check_memory(data, options, Team(options.nthread).size)
        fold_of = np.arange(corpus.n_sequences) % self.folds
        token_folds = np.repeat(fold_of, np.diff(corpus.bounds))
        predicted = np.empty((len(self.grid), len(corpus.gold)), np.int32)
        active = np.zeros(len(self.grid))
        log.info("* Cross-validate %d settings on %d folds", len(self.grid), self.folds)
        with self.monitor.counting("model", len(self.grid) * self.folds) as advance:
            for fold, i, labels, n_active in self._results(fold_of, cluster):
                if self.monitor.interrupted:
                    raise KeyboardInterrupt
                predicted[i, token_folds == fold] = labels
                active[i] += n_active / self.folds
                log.info(
                    "    fold %d  %s",
                    fold + 1,
                    " ".join(f"{k}={v}" for k, v in self.grid[i].items()),
                )
                advance(1)
        rows = [
            self._row(*result, token_folds)
            for result in zip(self.grid, predicted, active, strict=True)
        ]
        return Table(rows, max(rows, key=lambda row: getattr(row.report, self.metric)))

    def refit(self, table: Table) -> Trained:
        """The best setting's model on all the data: the one that `train` gives."""
        options = replace(self.options, **table.best.setting)
        log.info("* Train the best setting on all the data")
        return assemble(drop_rare(self.data, options.min_count), options).train(self.monitor)

    def _results(
        self, fold_of: Array, cluster: str | None
    ) -> Iterator[tuple[int, int, Array, int]]:
        # Weights carry over between settings that differ only in their penalties, sparsest first.
        chains: dict[object, list[tuple[int, Options]]] = {}
        for i, options in sorted(enumerate(self.settings), key=lambda s: (-s[1].rho1, -s[1].rho2)):
            warm = options.solver.warm
            chains.setdefault(replace(options, rho1=0, rho2=0) if warm else i, []).append(
                (i, options)
            )
        paths = list(chains.values())
        if cluster:
            from wapyti.cluster.independent_jobs import count_slots, map_on_cluster

            if count_slots(cluster) >= 2 * len(paths) * self.folds:  # workers would sit idle
                paths = [[setting] for path in paths for setting in path]
        parts = [
            (np.flatnonzero(fold_of != f), np.flatnonzero(fold_of == f)) for f in range(self.folds)
        ]
        walks = [_Walk(*part, path) for part in parts for path in paths]
        results: Iterator[Iterable[tuple[int, Array, int]]]
        if cluster:
            results = map_on_cluster(cluster, _walk_all, self.data, walks)
        else:
            results = (_walk(self.data, walk, _Silent(self.monitor)) for walk in walks)
        for n, outcomes in enumerate(results):
            for outcome in outcomes:
                yield n // len(paths), *outcome

    def _row(
        self, setting: dict[str, Any], predicted: Array, active: float, token_folds: Array
    ) -> Row:
        corpus, labels = self.data.corpus, self.data.model.labels.tolist()
        known = np.flatnonzero(corpus.gold >= 0)
        gold, predicted, folds = corpus.gold[known], predicted[known], token_folds[known]
        report = score(labels, gold, predicted, np.unique(np.searchsorted(known, corpus.bounds)))
        accuracies = np.bincount(folds, gold == predicted) / np.maximum(np.bincount(folds), 1)
        return Row(setting, report, float(accuracies.std()), float(active))


class _Silent(Monitor):
    """Logs no iteration, but stops when the search is interrupted."""

    def __init__(self, outer: Monitor) -> None:
        super().__init__()
        self.outer = outer

    def report(self, progress: Progress) -> None:
        self.interrupted = self.outer.interrupted

    def stopped(self, reason: str) -> None:
        pass


def _walk_all(data: Dataset, walk: _Walk) -> list[tuple[int, Array, int]]:
    """On a worker, which runs as many of these at once as it has threads."""
    settings = [(i, replace(options, nthread=options.nthread or 1)) for i, options in walk.settings]
    return list(_walk(data, walk._replace(settings=settings), _Silent(Monitor())))


def _walk(data: Dataset, walk: _Walk, monitor: Monitor) -> Iterator[tuple[int, Array, int]]:
    """For each setting: its number, the test labels it predicts, and its active weights.

    Labels and observation counts are the training part's alone, so the test part teaches nothing.
    """
    training, options = take(data.corpus, walk.training), walk.settings[0][1]
    seen, firsts = np.unique(training.gold[training.gold >= 0], return_index=True)
    if len(seen) == 0:
        raise DataError("a fold has no labelled token to train on; use fewer folds")
    seen = seen[np.argsort(firsts)]
    model = data.model._replace(labels=data.model.labels.take(seen))
    new_labels = np.full(data.model.labels.size + 1, -1, np.int32)  # the last is UNKNOWN's
    new_labels[seen] = np.arange(len(seen))
    training = _without_rare(training._replace(gold=new_labels[training.gold]), data, options)
    run = assemble(Dataset(model, training), options)
    predict, weights = run.predictor(take(data.corpus, walk.test)), no_weights()
    for i, options in walk.settings:
        run = run._replace(options=replace(options, compact=False))  # the test part's ids must hold
        weights = run.train(monitor, weights).model.weights
        yield i, seen[predict(weights)], len(weights.keys)


def _without_rare(corpus: Corpus, data: Dataset, options: Options) -> Corpus:
    if options.min_count <= 1:
        return corpus
    n = data.model.observations.size
    common = count_observations(corpus, n) >= options.min_count
    return renumber_observations(corpus, np.where(common, np.arange(n), -1).astype(np.int32))
