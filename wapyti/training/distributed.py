"""Reading training data on a cluster: each worker encodes a part, and the vocabularies merge."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from wapyti.cluster import Scheduler
from wapyti.cluster.connection import connect, own_threads
from wapyti.cluster.objective import ClusterLikelihood
from wapyti.cluster.part import Part
from wapyti.cluster.placement import Home, Placement
from wapyti.cluster.ranges import Share, check_shares, read_share, share_out
from wapyti.compiled.jit import Array
from wapyti.compiled.threads import Team
from wapyti.errors import ClusterError, DataError, ResourceError
from wapyti.features.misread import Check
from wapyti.features.strings import Strings, to_strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import no_weights
from wapyti.limits import LABELS
from wapyti.model.parameters import Parameters
from wapyti.monitor import log
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.training.assembly import Run, assemble
from wapyti.training.data import (
    Dataset,
    Plan,
    Source,
    count_observations,
    encode_dataset,
    frequent_enough,
    new_numbers,
    no_labels,
    renumber_observations,
    source_name,
)


class Summary(NamedTuple):
    """What a part tells of itself. Labels and observations are in its own order."""

    labels: Strings
    observations: Strings
    counts: Array  # of each observation
    n_sequences: int
    labelled: bool
    checksum: int
    check: Check | None


class Numbering(NamedTuple):
    """The model's id of each of a part's labels and observations; -1 for one that is dropped."""

    labels: Array
    observations: Array
    checksum: int


@contextmanager
def distribute(
    scheduler: Scheduler, source: Source, plan: Plan, options: Options
) -> Iterator[tuple[Run, int]]:
    """The run, and its number of sequences."""
    if not isinstance(source, str | os.PathLike):
        raise ClusterError("a cluster needs a file that every worker can see, not data in memory")
    share_out(source, plan.model.by_line, 1)  # a wrong file need not wait for the cluster
    with connect(scheduler) as cluster:
        parts = Placement(cluster)
        log.info("    %8d workers", len(parts.homes))
        # A worker numbers its own observations, so it needs none of the starting model's.
        bare = plan.model._replace(observations=to_strings([]), weights=no_weights())
        shares = share_out(source, bare.by_line, len(parts.homes))
        for home, share in zip(parts.homes, shares, strict=True):
            parts.build(home, read_part, share, Plan(bare, True), options)
        model, numberings, sizes = _merge(parts, plan, options.min_count, source, shares)
        for home, numbering in zip(parts.homes, numberings, strict=True):
            parts.build(home, make_part, numbering, model.labels.packed(), options)
        parts.homes = [home for home, size in zip(parts.homes, sizes, strict=True) if size]
        objective = ClusterLikelihood(parts, model.observations.size)
        yield Run(model, objective, options, Team(options.nthread)), sum(sizes)


def _merge(
    parts: Placement, plan: Plan, min_count: int, source: Source, shares: list[Share]
) -> tuple[Parameters, list[Numbering], list[int]]:
    """Taking the parts in order numbers everything by first appearance, as one machine does."""

    def summary_of(home: Home) -> Summary:
        return parts.surviving(lambda: parts.gather([parts.call(home, summarise)])[0])

    labels, observations = Vocabulary.of(plan.model.labels), plan.model.observation_ids()
    counts, numberings, sizes, labelled = np.zeros(0, np.int64), [], [], False
    checks = []
    for part in map(summary_of, parts.homes):
        ids = observations.add(*part.observations, grow=plan.grow)
        counts = np.pad(counts, (0, len(observations) - len(counts)))
        counts[ids[ids >= 0]] += part.counts[ids >= 0]
        numberings.append(Numbering(labels.add(*part.labels), ids, part.checksum))
        sizes.append(part.n_sequences)
        labelled |= part.labelled
        checks.append(part.check)
    check_shares(shares, checks)
    if not labelled:
        raise no_labels(source)
    if len(labels) > LABELS:
        raise DataError(f"{source_name(source)}: more than the limit of {LABELS:,} labels")
    strings = observations.strings
    if min_count > 1:
        kept = frequent_enough(counts, min_count, plan.model.observations.size)
        strings, new_ids = strings.take(kept), new_numbers(kept)
        numberings = [
            n._replace(observations=_look_up(new_ids, n.observations)) for n in numberings
        ]
    return plan.model._replace(labels=labels.strings, observations=strings), numberings, sizes


def _look_up(table: Array, ids: Array) -> Array:
    """table[ids], where -1 stays -1."""
    return np.append(table, np.int32(-1))[ids]


# The rest runs on the workers.


def read_part(share: Share, plan: Plan, options: Options) -> Dataset:
    try:
        return encode_dataset(read_share(share, False), plan, options, part=True)
    except DataError:  # meet it again, now with its true line number
        return encode_dataset(read_share(share, True), plan, options, part=True)


def summarise(data: Dataset) -> Summary:
    model, corpus = data.model, data.corpus
    counts = count_observations(corpus, model.observations.size)
    names = model.labels.packed(), model.observations.packed()
    labelled = bool((corpus.gold >= 0).any())
    return Summary(*names, counts, corpus.n_sequences, labelled, _checksum(data), data.check)


def make_part(data: Dataset, numbering: Numbering, labels: Strings, options: Options) -> Part:
    """Observations keep ids of the part's own, so that its memory does not follow the model's."""
    if _checksum(data) != numbering.checksum:
        raise ClusterError("the data file has changed since training began")
    ids = numbering.observations
    order = np.argsort(ids)[np.count_nonzero(ids < 0) :]  # in the model's order, keys stay sorted
    new_ids = np.full(len(ids), -1, np.int32)
    new_ids[order] = np.arange(len(order))
    corpus = renumber_observations(data.corpus, new_ids)
    corpus = corpus._replace(gold=_look_up(numbering.labels, corpus.gold))
    model = data.model._replace(labels=labels, observations=data.model.observations.take(order))
    options = replace(options, nthread=own_threads())
    try:
        run = assemble(data._replace(model=model, corpus=corpus), options)
    except ResourceError as error:
        raise ResourceError(f"on a worker, {error}".replace("try --cluster", "add more")) from None
    return Part(cast(Likelihood, run.objective), ids[order])


def _checksum(data: Dataset) -> int:
    """A rebuilt part must be the one that was numbered."""
    corpus, checksum = data.corpus, 0
    names = (strings.packed().text for strings in (data.model.labels, data.model.observations))
    for array in (corpus.bounds, corpus.gold, *corpus.unigrams, *corpus.links.rows, *names):
        checksum = zlib.crc32(array.data, checksum)
    return checksum
