"""python-wapiti's interface: `from wapyti.compat import wapiti`."""

import os
from collections.abc import Iterable
from typing import Any

import wapyti
from wapyti.errors import DataError, ModelError, OptionError
from wapyti.features.columns import Batch, split
from wapyti.features.patterns import read_patterns
from wapyti.features.strings import to_str
from wapyti.files import Path
from wapyti.options import make_options
from wapyti.tagging.decoder import Settings
from wapyti.tagging.text import format_text

Text = str | bytes
_JOB = "pattern", "devel", "rstate", "sstate"  # files, which `wapyti.train` takes by these names


class Model:
    """A sequence is text with a line per token. `patterns` is the text of a pattern file.

    The options are those of Wapiti's command line, such as `model`, `algo`, `maxiter` and `rho1`;
    for labelling, `lblpost`, `nbest`, `outsc` and `force`. Results are bytes in `encoding`.
    """

    def __init__(
        self, patterns: Text | None = None, encoding: str = "utf8", **options: Any
    ) -> None:
        self.encoding = encoding
        options = {k: os.fsdecode(v) if isinstance(v, bytes) else v for k, v in options.items()}
        path, self._scored = options.pop("model", None), bool(options.pop("outsc", False))
        options.pop("label", None)  # only labels is the default, and `include_input` overrides it
        self._settings = Settings(
            post=bool(options.pop("lblpost", False)),
            nbest=options.pop("nbest", 1),
            force=bool(options.pop("force", False)),
        )
        self._job = {name: options.pop(name) for name in _JOB if name in options}
        if patterns:
            if self._job.get("pattern"):
                raise OptionError("give `patterns` or the file `pattern`, not both")
            sources = read_patterns(self._bytes(patterns), "patterns").sources
            self._job["pattern"] = list(map(to_str, sources))
        self._options = {"me" if name == "maxent" else name: x for name, x in options.items()}
        make_options(self._options)  # refuse a wrong one now
        self._model = wapyti.load(path) if path else None
        self._sequences: list[list[list[str]]] = []

    def add_training_sequence(self, sequence: Text) -> None:
        """Each line ends with its label."""
        rows = map(bytes.split, self._bytes(sequence).split(b"\n"))
        self._sequences.append([list(map(to_str, row)) for row in rows if row])

    def train(self, sequences: Iterable[Text] | None = None) -> None:
        """Train on these and all earlier sequences, from the weights so far."""
        for sequence in sequences or ():
            self.add_training_sequence(sequence)
        self._model = wapyti.train(self._sequences, model=self._model, **self._job, **self._options)

    def save(self, filename: Path) -> None:
        self._trained().save(os.fsdecode(filename))

    def label_sequence(self, lines: Text, include_input: bool = False) -> bytes:
        """A line for each label, after its input if wanted. Blank lines do not end the sequence."""
        decoder, batch = self._trained().decoder, self._batch(lines)
        if not batch.n_rows:
            return b""
        labels = decoder.model.labels
        text = b"".join(
            format_text(decoding, batch.lines, labels, bool(include_input), self._scored).tobytes()
            for decoding in decoder.decode_batch(batch, self._settings)
        )
        return text.replace(b"\n\n", b"\n") if self._settings.nbest == 1 else text[:-1]

    def _batch(self, lines: Text) -> Batch:
        batch = split(self._bytes(lines), "the sequence")
        return batch._replace(bounds=batch.bounds[[0, -1]])

    def _bytes(self, text: Text) -> bytes:
        if not isinstance(text, Text):
            raise DataError(f"expected text with a line for each token, got {text!r:.60}")
        return text.encode(self.encoding) if isinstance(text, str) else text

    def _trained(self) -> "wapyti.Model":
        if not self._model:
            raise ModelError("the model is not trained yet; call train, or give `model`")
        return self._model
