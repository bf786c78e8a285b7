"""Reading training data: the corpus, and the model whose labels and observations number it."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import empty_rows, renumber
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, OptionError, show
from wapyti.features.columns import Batch
from wapyti.features.corpus import FOREIGN, Corpus, concatenate, link
from wapyti.features.encoder import Encoder, Last
from wapyti.features.memory import read_sequences
from wapyti.features.misread import Check
from wapyti.features.patterns import Patterns
from wapyti.features.reading import Source
from wapyti.features.stream import Reader
from wapyti.features.strings import to_bytes, to_strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.files import name_of
from wapyti.lattice.weights import no_weights
from wapyti.limits import TOKENS
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor, log
from wapyti.options import Options


class Plan(NamedTuple):
    """The model to start from, and whether the data may add observations to it."""

    model: Parameters
    grow: bool


class Dataset(NamedTuple):
    model: Parameters  # with every label and observation of the corpus, and the starting weights
    corpus: Corpus
    n_inherited: int = 0  # observations that came with the starting model
    births: Array = np.empty(0)  # how many observations each pattern added
    check: Check | None = None  # of a part of a file


def make_plan(patterns: Patterns | None, start: Parameters | None, options: Options) -> Plan:
    if start is None:
        nothing = to_strings([])
        kind = options.type or "crf"
        model = Parameters(kind, options.me, patterns or Patterns(), nothing, nothing, no_weights())
    else:
        if options.me and not start.by_line:
            raise OptionError("--me does not fit this model, which was trained without it")
        if patterns and patterns.items and not start.patterns.items:
            raise OptionError("this model was trained without patterns, so none can be added")
        extended = start.patterns.extended(patterns) if patterns else start.patterns
        model = start._replace(type=options.type or start.type, patterns=extended)
    options.check_model(model.type, model.by_line)
    return Plan(model, start is None or patterns is not None)


def warn_of_kept_patterns(patterns: Patterns | None, start: Parameters | None) -> None:
    if (
        patterns
        and start
        and (kept := [p for p in start.patterns.items if p not in patterns.items])
    ):
        log.warning(
            "warning: the model keeps %d of its patterns that the pattern file lacks, such as %s; "
            "to drop them, train without -m",
            len(kept),
            show(kept[0].source),
        )


def make_encoder(plan: Plan, options: Options) -> Encoder:
    model, hidden = plan.model, None if options.partial is None else to_bytes(options.partial)
    labels, observations = Vocabulary.of(model.labels), model.observation_ids()
    return Encoder(model.patterns, model.by_line, labels, observations, plan.grow, hidden)


def make_check(model: Parameters, options: Options) -> Check:
    hidden = [] if options.partial is None else [to_bytes(options.partial)]
    return Check(model.patterns, model.by_line, model.labels.tolist() + hidden)


def source_name(source: Source) -> str:
    return name_of(source) if isinstance(source, str | os.PathLike) else "the data"


def read_batches(source: Source, by_line: bool, monitor: Monitor) -> Iterator[Batch]:
    if isinstance(source, str | os.PathLike):
        with monitor.reading(source) as advance:
            yield from Reader(source, by_line, advance).batches()
    else:
        yield from read_sequences(source)


def encode_all(
    batches: Iterable[Batch], encoder: Encoder, last: Last, kind: str, check: Check, team: Team
) -> Corpus:
    parts, n_tokens, n_old = [], 0, len(encoder.labels)
    n_labels = n_old  # up to this batch; the encoder may be ahead
    for batch, part in encoder.encode_parts(batches, last, team):
        parts.append(part)
        check.add(check.tally(batch, part.gold))
        n_labels = max(n_labels, part.gold.max() + 1)
        n_tokens += batch.n_rows
        if n_tokens > TOKENS:
            raise batch.error(0, f"more than the limit of {TOKENS:,} tokens; use --cluster")
        if last is Last.NEW_LABEL and n_labels - n_old > max(0.8 * n_tokens, 200):
            raise batch.error(
                0,
                f"the last column does not look like a label: it has {n_labels - n_old:,} "
                f"values in {n_tokens:,} rows, such as {show(batch.last_column().at(0))}",
            )
    corpus = concatenate(parts)
    if kind == "maxent":  # it ignores pair features
        return corpus._replace(links=link(empty_rows(n_tokens)))
    return corpus


def read_dataset(source: Source, plan: Plan, options: Options, monitor: Monitor) -> Dataset:
    data = encode_dataset(read_batches(source, plan.model.by_line, monitor), plan, options)
    if not (data.corpus.gold >= 0).any():
        raise no_labels(source)
    return data


def no_labels(source: Source) -> DataError:
    return DataError(f"{source_name(source)}: no labelled sequence to train on")


def encode_dataset(
    batches: Iterable[Batch], plan: Plan, options: Options, part: bool = False
) -> Dataset:
    """Refuses a misread file. A `part` of one comes with its check, for the caller to finish."""
    encoder, model, check = make_encoder(plan, options), plan.model, make_check(plan.model, options)
    corpus = encode_all(batches, encoder, Last.NEW_LABEL, model.type, check, Team(options.nthread))
    if not part:
        check.finish()
    model = model._replace(labels=encoder.labels.strings, observations=encoder.observations.strings)
    births = encoder.extractor.births if encoder.extractor else np.empty(0)
    return Dataset(model, corpus, plan.model.observations.size, births, check if part else None)


def read_held_out(source: Source, model: Parameters, options: Options, monitor: Monitor) -> Corpus:
    encoder, check = make_encoder(Plan(model, False), options), make_check(model, options)
    batches = read_batches(source, model.by_line, monitor)
    corpus = encode_all(batches, encoder, Last.LABEL, model.type, check, Team(options.nthread))
    if corpus.n_sequences == 0:
        raise DataError(f"{source_name(source)}: the development set is empty")
    check.finish()
    n_known, n_foreign = (corpus.gold >= 0).sum(), (corpus.gold == FOREIGN).sum()
    if not n_known or (n_foreign > max(3 * n_known, 50) and check.format != "wapiti"):
        raise DataError(
            f"{source_name(source)}: only {n_known:,} of {len(corpus.gold):,} rows end in a label "
            "of the training data; a development set needs its labels in the last column"
        )
    return corpus


def count_observations(corpus: Corpus, n_observations: int) -> Array:
    rows = corpus.unigrams, corpus.links.rows
    return np.maximum(*(np.bincount(part.ids, minlength=n_observations) for part in rows))


def new_numbers(kept: Array) -> Array:
    """Each kept item's number among the kept ones; -1 for the others."""
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)


def renumber_observations(corpus: Corpus, new_ids: Array) -> Corpus:
    pairs = link(renumber(corpus.links.rows, new_ids))
    return corpus._replace(unigrams=renumber(corpus.unigrams, new_ids), links=pairs)


def frequent_enough(counts: Array, min_count: int, n_inherited: int) -> Array:
    """Which observations to keep. Those of the starting model always stay."""
    kept = counts >= min_count
    kept[:n_inherited] = True
    return kept


def drop_rare(data: Dataset, min_count: int) -> Dataset:
    """Without the new observations that occur fewer than `min_count` times."""
    if min_count <= 1:
        return data
    counts = count_observations(data.corpus, data.model.observations.size)
    kept = frequent_enough(counts, min_count, data.n_inherited)
    model = data.model._replace(observations=data.model.observations.take(kept))
    return data._replace(model=model, corpus=renumber_observations(data.corpus, new_numbers(kept)))
