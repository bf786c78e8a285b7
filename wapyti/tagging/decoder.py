"""A model made ready to decode corpora, and the settings that it decodes with."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from wapyti.capacity import require
from wapyti.choices import CONSTRAINTS, checked
from wapyti.compiled.simd import padded
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.errors import OptionError
from wapyti.evaluation.schemes import legal_moves
from wapyti.features.columns import Batch
from wapyti.features.corpus import Corpus
from wapyti.features.encoder import Encoder, Last
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.rules import Rules, make_rules
from wapyti.lattice.scores import blank_row
from wapyti.lattice.table import make_tables
from wapyti.lattice.weights import Weights
from wapyti.lazy import cached_property
from wapyti.limits import NBEST
from wapyti.model.parameters import Parameters
from wapyti.tagging.decoding import Decoding, Scorer

if TYPE_CHECKING:
    from wapyti.tagging.sentence import SentenceTagger

CELLS_AT_ONCE = 1 << 17  # tokens times labels: what a stage writes, the next finds in cache


@dataclass(frozen=True, kw_only=True)
class Settings:
    post: bool = False
    nbest: int = 1
    force: bool = False
    check: bool = False
    constrain: str | None = None

    def __post_init__(self) -> None:
        if type(self.nbest) is not int or self.nbest != 1:  # the check would show in a short call
            checked("nbest", self.nbest, int, f"[1, {NBEST}]")
        if self.constrain not in (None, *CONSTRAINTS):
            raise OptionError(f"constrain must be bio, bilou or grobid, got {self.constrain!r}")
        if self.check and self.force:
            raise OptionError("--check and --force both need the last column; use one of them")


class Decoder:
    """Threads may share one."""

    def __init__(self, model: Parameters, pieces: Iterator[Weights] | None = None) -> None:
        """With `pieces`, as from `open_model`, only the tables ever hold the weights."""
        self.labels = model.labels.tolist()
        n_labels = len(self.labels)
        # Observations without weights go: a small vocabulary stays in the processor's cache.
        if pieces:
            from wapyti.lattice.piecewise import tables_from  # a small model has no use for it

            tables, used = tables_from(pieces, model.observations.size, n_labels)
            names = model.observations if used.all() else model.observations.take(used).packed()
            self.model = model._replace(observations=names)
        else:
            self.model = model = model.compacted()
            tables = make_tables(model.weights, model.observations.size, n_labels, Team(1))
        blank, local = blank_row(n_labels, float), model.type == "memm"
        self.scorer = Scorer(tables, blank, n_labels, local, threading.local())
        self._threads = threading.local()
        self._constraints: dict[str, Rules] = {}

    @cached_property
    def encoder(self) -> Encoder:
        model = self.model
        labels, observations = Vocabulary.of(model.labels), model.observation_ids()
        self.model = model._replace(observations=observations.strings)  # one copy is enough
        return Encoder(model.patterns, model.by_line, labels, observations)

    @property
    def sentences(self) -> "SentenceTagger":
        """This thread's, for one sequence of attributes at a time."""
        try:
            return self._threads.tagger
        except AttributeError:
            self._threads.tagger = self.sentence_tagger()
            return self._threads.tagger

    def sentence_tagger(self) -> "SentenceTagger":
        from wapyti.tagging.sentence import SentenceTagger  # columns need none of its imports

        return SentenceTagger(self.scorer, self.encoder.observations, self.labels)

    def constraints(self, scheme: str | None) -> Rules | None:
        if scheme and scheme not in self._constraints:
            self._constraints[scheme] = make_rules(*legal_moves(self.labels, scheme))
        return self._constraints[scheme] if scheme else None

    def decode_batch(self, batch: Batch, settings: Settings) -> Iterator[Decoding]:
        last = Last.FORCED if settings.force else Last.LABEL if settings.check else Last.DATA
        return self.decode_rows(batch, self.encoder.encode(batch, last), settings)

    def decode_rows(self, batch: Batch, corpus: Corpus, settings: Settings) -> Iterator[Decoding]:
        """`decode` for the corpus that encodes the batch, whose rows then locate errors."""
        for decoding in self.decode(corpus, settings):
            if settings.constrain and not decoding.found.all():
                row = decoding.bounds[decoding.found.argmin()]
                cause = f"no {settings.constrain} labelling of this sequence"
                raise batch.error(
                    row, f"{cause} {'fits its forced labels' if settings.force else 'exists'}"
                )
            yield decoding

    def decode(self, corpus: Corpus, settings: Settings) -> Iterator[Decoding]:
        """The corpus, some sequences at a time."""
        stride, bounds = padded(len(self.labels)), corpus.bounds
        cells = stride + settings.nbest
        pieces = [0, corpus.n_sequences]
        if len(corpus.gold) * cells > CELLS_AT_ONCE:
            pieces = split_by_cost(bounds, max(CELLS_AT_ONCE // cells, 256), 1 << 30).tolist()
        needed = corpus.longest * (16 * stride * (1 + 2 * settings.post) + 48 * settings.nbest)
        needed += 16 * stride * stride * (corpus.links.n_sets > 0)
        require(needed, "the longest sequence", "split it with blank lines, or lower -n")
        constraints = self.constraints(settings.constrain)
        for first, end in pairwise(pieces):
            decoding = Decoding(
                self.scorer, corpus, bounds[first : end + 1], settings.force, constraints
            )
            decoding.search(settings.post, settings.nbest)
            yield decoding
