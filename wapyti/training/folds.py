"""Training on all folds but one."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError
from wapyti.features.corpus import Corpus, take
from wapyti.monitor import Monitor, Progress
from wapyti.options import Options
from wapyti.training.data import Dataset, count_observations, renumber_observations


class Rest(NamedTuple):
    data: Dataset  # observations keep their numbers
    labels: Array  # each of its labels' number in the whole data


def training_part(data: Dataset, sequences: Array, options: Options) -> Rest:
    """Labels and observation counts are this part's alone, so the test part teaches nothing."""
    corpus = take(data.corpus, sequences)
    seen, firsts = np.unique(corpus.gold[corpus.gold >= 0], return_index=True)
    if len(seen) == 0:
        raise DataError("a fold has no labelled token to train on; use fewer folds")
    seen = seen[np.argsort(firsts)]
    model = data.model._replace(labels=data.model.labels.take(seen))
    corpus = corpus._replace(gold=places_among(seen, data.model.labels.size)[corpus.gold])
    return Rest(Dataset(model, _without_rare(corpus, model.observations.size, options)), seen)


def places_among(chosen: Array, n_labels: int) -> Array:
    """Each label's place among the chosen, or -1. So is the last entry, which UNKNOWN looks up."""
    places = np.full(n_labels + 1, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def _without_rare(corpus: Corpus, n_observations: int, options: Options) -> Corpus:
    if options.min_count <= 1:
        return corpus
    common = count_observations(corpus, n_observations) >= options.min_count
    new_ids = np.where(common, np.arange(n_observations), -1)
    return renumber_observations(corpus, new_ids.astype(np.int32))


class Silent(Monitor):
    """Logs no iteration, but stops when the outer job is interrupted."""

    def __init__(self, outer: Monitor) -> None:
        super().__init__()
        self.outer = outer

    def report(self, progress: Progress) -> None:
        self.interrupted = self.outer.interrupted

    def stopped(self, reason: str) -> None:
        pass
