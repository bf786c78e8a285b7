"""Labels that are already chosen, such as cross-validation's, in the output format of `label`."""

from collections.abc import Iterable
from dataclasses import dataclass

from wapyti.compiled.jit import Array
from wapyti.features.columns import Batch
from wapyti.features.strings import Strings
from wapyti.files import BeforeReplacing, Path, open_output
from wapyti.tagging.text import format_batch


@dataclass
class _Chosen:
    """A whole batch's path, in the place of a Decoding."""

    paths: Array
    edges: Array
    rows: slice

    def scores(self) -> tuple[Array, Array]:
        raise TypeError("these labels come without scores")


def write_predictions(
    path: Path,
    batches: Iterable[Batch],
    by_line: bool,
    labels: Strings,
    predicted: Array,
    before: BeforeReplacing | None = None,
) -> None:
    """`predicted` is int32 [the rows of all batches]."""
    with open_output(path, before) as out:
        for batch in batches:
            bounds = (batch.one_row_each() if by_line else batch).bounds
            chosen = _Chosen(predicted[None, : batch.n_rows], bounds, slice(0, batch.n_rows))
            for text in format_batch(batch, [chosen], labels, True, False):
                out.write(bytes(text))
            predicted = predicted[batch.n_rows :]
