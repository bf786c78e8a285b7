"""Labelling a file or a pipe, in constant memory and in order, on several threads."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from wapyti.capacity import cores
from wapyti.compiled.threads import Pool
from wapyti.errors import OptionError
from wapyti.features.columns import Batch
from wapyti.features.encoder import Last
from wapyti.features.glance import Glance
from wapyti.features.stream import Reader
from wapyti.tagging.check import count_errors
from wapyti.tagging.decoder import Decoder, Settings
from wapyti.tagging.decoding import Decoding
from wapyti.tagging.text import format_batch

MOST_THREADS = 8  # more would only queue for the writer
SHARED_BYTES = 1 << 18  # until so much is read, the cores are not even counted
MOST_HELD_PATHS = 16  # a thread holds its batch's output, which grows with -n

Piece = tuple[Any, Any]  # bytes to write; and under --check, last in a batch, its counts and tally


class StreamTagger:
    """`style` is "lines", "labels" or "json"."""

    def __init__(self, decoder: Decoder, settings: Settings, style: str, scored: bool) -> None:
        self.decoder, self.settings, self.style, self.scored = decoder, settings, style, scored
        self.counts = np.zeros(2 + 3 * len(decoder.labels), np.int64)
        decoder.constraints(settings.constrain)  # refuse a wrong scheme before any input
        model = decoder.model
        self._glance = Glance(model.patterns, model.by_line, decoder.labels, settings.force)
        if settings.check:
            from wapyti.features.misread import Check

            self._check = Check(model.patterns, model.by_line, decoder.labels)
        if style == "json":
            from wapyti.tagging.records import Describer

            self._describer = Describer(decoder.labels)

    def run(self, reader: Reader, out: BinaryIO, n_threads: int | None) -> None:
        several = self.scored or self.settings.nbest > 1
        if reader.format == "conllu" and self.style == "lines" and several:
            raise OptionError("CoNLL-U has no place for --score or --nbest; add --label")
        most, size, n_bytes = MOST_THREADS if self.settings.nbest <= MOST_HELD_PATHS else 1, 0, 0
        pending: deque[Any] = deque()  # futures of lists of pieces
        for data, line in reader:
            n_bytes += len(data)
            if not size and (n_threads or n_bytes >= SHARED_BYTES):
                size = min(n_threads or cores(), most)
                pool = Pool(size)
            pieces = self._label(reader, data, line)
            # Before a read that may block, everything must be answered.
            shared = size > 1 and not reader.waiting
            if shared:
                pending.append(pool.submit(list, pieces))
            while len(pending) > (size if shared else 0):
                self._write(iter(pending.popleft().result()), out)
            if not shared:
                self._write(pieces, out)
        for future in pending:
            self._write(iter(future.result()), out)
        if self.settings.check:
            self._check.finish()

    def _label(self, reader: Reader, data: bytes, line: int) -> Iterator[Piece]:
        if not data:
            return
        batch, settings, decoder = reader.batch(data, line), self.settings, self.decoder
        decodings: Iterable[Decoding] = ()
        checked = None
        if batch.n_rows and settings.check:
            corpus, counts = decoder.encoder.encode(batch, Last.LABEL), np.zeros_like(self.counts)
            checked = counts, self._check.tally(batch, corpus.gold)
            decodings = _counted(decoder.decode_rows(batch, corpus, settings), counts)
        elif batch.n_rows:
            self._glance.check(batch)
            decodings = decoder.decode_batch(batch, settings)
        for text in self._format(batch, decodings):
            yield text, None
        if checked:
            yield b"", checked

    def _format(self, batch: Batch, decodings: Iterable[Decoding]) -> Iterator[Any]:
        if self.style == "json":
            return (self._describer.format(decoding, batch) for decoding in decodings)
        labels = self.decoder.model.labels
        return format_batch(batch, decodings, labels, self.style == "lines", self.scored)

    def _write(self, pieces: Iterator[Piece], out: BinaryIO) -> None:
        for text, checked in pieces:
            out.write(text)
            if checked:
                self.counts += checked[0]
                self._check.add(checked[1])
        out.flush()


def _counted(decodings: Iterable[Decoding], counts: np.ndarray) -> Iterator[Decoding]:
    for decoding in decodings:
        counts += count_errors(decoding)
        yield decoding
