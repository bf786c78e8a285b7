"""Labelling a file or a pipe, in constant memory and in order, on several threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.features.stream import Reader
from wapyti.tagging.check import count_errors
from wapyti.tagging.decoder import Decoder, Settings
from wapyti.tagging.text import format_text

MOST_THREADS = 8  # more would only queue for the writer
MOST_HELD_PATHS = 16  # a thread holds its batch's output, which grows with -n

Piece = tuple[Any, Array | int]  # bytes to write, and the counts of --check


class StreamTagger:
    """`style` is "lines", "labels" or "json"."""

    def __init__(self, decoder: Decoder, settings: Settings, style: str, scored: bool) -> None:
        self.decoder, self.settings, self.style, self.scored = decoder, settings, style, scored
        self.counts = np.zeros(2 + 3 * len(decoder.labels), np.int64)
        decoder.constraints(settings.constrain)  # refuse a wrong scheme before any input
        if style == "json":
            from wapyti.tagging.records import Describer

            self._describer = Describer(decoder.labels)

    def run(self, reader: Reader, out: BinaryIO, n_threads: int) -> None:
        n_threads = min(n_threads, MOST_THREADS) if self.settings.nbest <= MOST_HELD_PATHS else 1
        pending: deque[Future[list[Piece]]] = deque()
        with ThreadPoolExecutor(n_threads) as pool:
            for data, line in reader:
                pieces = self._label(reader, data, line)
                # Before a read that may block, everything must be answered.
                shared = n_threads > 1 and not reader.waiting
                if shared:
                    pending.append(pool.submit(list, pieces))
                while len(pending) > (n_threads if shared else 0):
                    self._write(iter(pending.popleft().result()), out)
                if not shared:
                    self._write(pieces, out)
            for future in pending:
                self._write(iter(future.result()), out)

    def _label(self, reader: Reader, data: bytes, line: int) -> Iterator[Piece]:
        if not data or not (batch := reader.batch(data, line)).n_rows:
            return
        labels, echo = self.decoder.model.labels, self.style == "lines"
        for decoding in self.decoder.decode_batch(batch, self.settings):
            counts = count_errors(decoding) if self.settings.check else 0
            if self.style == "json":
                yield self._describer.format(decoding, batch), counts
            else:
                yield format_text(decoding, batch.lines, labels, echo, self.scored), counts

    def _write(self, pieces: Iterator[Piece], out: BinaryIO) -> None:
        for text, counts in pieces:
            out.write(text)
            if self.settings.check:
                self.counts += counts
        out.flush()
