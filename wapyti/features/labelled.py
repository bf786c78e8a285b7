"""Reading the output of `label` back, as gold and predicted label numbers."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.errors import DataError, show
from wapyti.features.columns import Batch
from wapyti.features.misread import Check
from wapyti.features.patterns import Patterns
from wapyti.features.stream import Reader
from wapyti.features.strings import Strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.files import Path
from wapyti.limits import LABELS

_SCORE_LINE = r"# \d+ -?(\d+\.\d{6}|inf|nan)"
_JSON_LINE = re.compile(rb'\{"\w+": ?[\["].*\}')
_MANY_VALUES = 20  # a column with fewer may be the gold labels of a very poor prediction


class Labelled(NamedTuple):
    labels: list[bytes]
    gold: Array  # int32 [tokens]
    predicted: Array  # int32 [tokens]
    bounds: Array  # int64 [sequences + 1]
    lines: Array | None = None  # int64 [tokens], if they come from a file
    words: Strings | None = None  # each token's first column, if there is one before the labels


def read_labelled(path: Path, progress: Callable[[int], object] | None = None) -> Labelled:
    """The last two columns. Of `label -s` output, those before the score, in paths of rank 0."""
    reader, labels, words = Reader(path, progress=progress), Vocabulary(), Vocabulary()
    if reader.format == "conllu":
        raise DataError(f"{reader.name}: CoNLL-U holds one label per word; score it with label -c")
    if skips := reader.skips:  # '^#' is meant for comments, not for the lines of `label -s`
        reader.skips = lambda line: skips(line) and not re.fullmatch(_SCORE_LINE, line)
    parts, check = [], Check(Patterns(), False)
    scored, worded = None, False
    for batch in reader.batches():
        if scored is None:
            scored = _has_scores(batch)
        rows, lengths = _best_paths(batch) if scored else _all_rows(batch)
        if len(short := rows[batch.widths[rows] < 2 + scored]):
            cause = "expected a gold and a predicted label; label data with gold labels, without -l"
            raise batch.error(short[0], cause)
        last = batch.first_fields[rows + 1] - 1 - scored
        gold, predicted = (labels.add(*batch.fields(last - back)) for back in (1, 0))
        if len(labels) > LABELS:
            cause = f"more than the limit of {LABELS:,} labels; are the last two columns labels?"
            raise batch.error(rows[(np.maximum(gold, predicted) >= LABELS).argmax()], cause)
        if len(rows):
            check.n_labels = 2 + scored
            tokens = batch.without(~np.isin(np.arange(batch.n_rows), rows)) if scored else batch
            check.add(check.tally(tokens, gold))
        firsts = words.add(*batch.fields(batch.first_fields[rows]))
        worded |= bool((batch.widths[rows] > 2 + scored).any())
        parts.append((gold, predicted, firsts, batch.origin[rows], lengths))
    if not any(len(part[0]) for part in parts):
        raise DataError(f"{reader.name}: there are no labelled tokens")
    gold, predicted, firsts, lines, lengths = map(np.concatenate, zip(*parts, strict=True))
    if lack := _lacks_gold(gold, predicted):
        pair = " and ".join(show(labels.strings.at(ids[0])) for ids in (gold, predicted))
        raise DataError(
            f"{reader.name}:{lines[0]}: the last column but one has {lack} of the predicted "
            f"labels, as in {pair}; did the input to `label` have gold labels, spelt the same way?"
        )
    check.known = set(labels.strings.take(np.flatnonzero(np.bincount(predicted))).tolist())
    check.finish()
    inputs = firsts * np.int64(LABELS) + gold
    if not scored and len(words) > 1 and _is_nbest(inputs, predicted, lengths):
        raise DataError(
            f"{reader.name}: each sequence comes several times, as from `label -n`; "
            "drop -n, or add -s so that the best paths can be told apart"
        )
    bounds, texts = starts_of(lengths), words.strings.take(firsts) if worded else None
    return Labelled(labels.strings.tolist(), gold, predicted, bounds, lines, texts)


def _has_scores(batch: Batch) -> bool:
    """Whether the file that starts with this batch is the output of `label -s`."""
    line = batch.lines.at(0)
    if _JSON_LINE.fullmatch(line):
        raise batch.error(0, "this is JSON; eval reads the columns of `label` without --json")
    return line.startswith(b"# 0 ") and bool(re.fullmatch(_SCORE_LINE.encode(), line))


def _all_rows(batch: Batch) -> tuple[Array, Array]:
    """Row numbers, and the lengths of their sequences."""
    return np.arange(batch.n_rows), np.diff(batch.bounds)


def _best_paths(batch: Batch) -> tuple[Array, Array]:
    """The same for the rows under each `# 0 SCORE` line."""
    heads, lengths = batch.bounds[:-1], np.diff(batch.bounds)
    opening = batch.lines.text[batch.lines.starts[heads, None] + np.arange(4)]
    width = 1 if batch.format == "tsv" else 3
    agrees = opening == np.frombuffer(b"# 0 ", np.uint8)
    if len(odd := heads[~agrees[:, :2].all(axis=1) | (batch.widths[heads] != width)]):
        raise batch.error(odd[0], "expected '# RANK SCORE', as `label -s` writes before each path")
    best = agrees.all(axis=1)
    chosen = np.repeat(best, lengths)
    chosen[heads] = False
    return np.flatnonzero(chosen), lengths[best] - 1


def _lacks_gold(gold: Array, predicted: Array) -> str:
    """If the "gold" column looks like words or features, "none" or "few" predictions are in it."""
    counts = np.bincount(gold, minlength=predicted.max() + 1)
    shared = np.count_nonzero(counts[predicted]) / len(predicted)
    if shared == 0:
        return "none"
    return "few" if np.count_nonzero(counts) >= _MANY_VALUES and shared < 0.5 else ""


def _is_nbest(inputs: Array, predicted: Array, lengths: Array) -> bool:
    """Whether all sequences come in groups of N copies whose predictions differ.

    inputs[tokens] numbers each row's first column and gold label together.
    """
    earlier = np.arange(len(inputs)) - np.repeat(lengths, lengths)
    repeats = np.logical_and.reduceat(inputs == inputs[earlier], np.cumsum(lengths) - lengths)
    repeats &= np.diff(lengths, prepend=0) == 0
    copies = np.gcd.reduce(np.append(np.flatnonzero(~repeats), len(lengths)))
    differs = (predicted != predicted[earlier]) & np.repeat(repeats, lengths)
    return bool(copies > 1 and differs.any())
