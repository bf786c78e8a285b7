"""Setting weights from lines in the form that a dump has."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.errors import ModelError, show
from wapyti.features.cells import as_cells
from wapyti.features.columns import Batch
from wapyti.features.encoder import kinds_of
from wapyti.features.numbers import parse_numbers
from wapyti.features.owners import owners_of, shape_of
from wapyti.features.strings import Strings, to_strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import Weights, no_weights, overlaid, pack, sorted_weights
from wapyti.limits import WEIGHT
from wapyti.model.parameters import Parameters

_HASH = to_strings([b"#"])


def apply_patch(model: Parameters, batches: Iterable[Batch], add: bool = False) -> Parameters:
    """Of several lines for one weight, the last wins. With `add`, observations may be new."""
    observations, labels = model.observation_ids(), Vocabulary.of(model.labels)
    if any(b" " in label for label in model.labels.tolist()):
        batches = map(_by_tabs, batches)
    may_add = partial(_can_occur, model) if add else None
    changes = (_read(batch, observations, labels, may_add) for batch in batches)
    keys, values = map(np.concatenate, zip(no_weights(), *changes, strict=True))
    weights = overlaid(model.weights, sorted_weights(keys, values)).nonzero()
    return model._replace(observations=observations.strings, weights=weights)


def _can_occur(model: Parameters, names: Strings) -> Array:
    """Whether the model could ever meet each observation, as far as its spelling tells."""
    items, kinds = model.patterns.items, kinds_of(names)
    if items:
        return owners_of(names, list({shape_of(p, b"u" * model.by_line) for p in items})) >= 0
    if model.patterns.attributes and not model.by_line:
        return (kinds == 1) | ((kinds == 2) & (names.ends - names.starts == 1))
    return kinds == 1 if model.by_line else kinds > 0


def _by_tabs(batch: Batch) -> Batch:
    """Where labels hold spaces, only tabs tell them apart: lines with three are cut at those."""
    cells = as_cells(batch._replace(lines=batch.lines._replace(ends=batch.last_column().ends)))
    tabbed = cells.widths >= 4
    widths = np.where(tabbed, cells.widths, batch.widths)
    edges, chosen = np.empty(2 * widths.sum(), np.int64), np.repeat(tabbed, 2 * widths)
    edges[chosen], edges[~chosen] = cells.without(~tabbed).edges, batch.without(tabbed).edges
    return batch._replace(edges=edges, first_fields=starts_of(widths))


def _read(
    batch: Batch,
    observations: Vocabulary,
    labels: Vocabulary,
    may_add: Callable[[Strings], Array] | None,
) -> Weights:
    def refuse(bad: Array, texts: Strings, cause: str) -> None:
        for row in np.flatnonzero(bad)[:1]:
            raise ModelError(*batch.error(row, cause.format(show(texts.at(row)))).args)

    refuse(
        batch.widths < 4,
        batch.lines,
        "expected observation, previous label or #, label and weight, got {}",
    )
    previous_names, label_names, numbers = (batch.last_column(back) for back in (3, 2, 1))
    # An observation may hold spaces, even at its end: then a dump's tab shows where it stops.
    names = batch.last_column(4)._replace(starts=batch.fields(batch.first_fields[:-1]).starts)
    owners = observations.find(*names)
    if (owners < 0).any() or (previous_names.starts - names.ends > 1).any():
        whole = observations.find(names.text, names.starts, previous_names.starts - 1)
        after_tab = names.text[previous_names.starts - 1] == ord("\t")
        owners = np.where((owners < 0) | (after_tab & (whole >= 0)), whole, owners)
        spaced = after_tab & (names.text[previous_names.starts - 2] == ord(" ")) & (owners < 0)
        names = names._replace(ends=np.where(spaced, previous_names.starts - 1, names.ends))
    if may_add:
        refuse((owners < 0) & ~may_add(names), names, "the model can never meet the observation {}")
        owners[owners < 0] = observations.add(*names.take(owners < 0))
    refuse(owners < 0, names, "the model has no observation {}; --add would add it")
    label, previous, kind = labels.find(*label_names), labels.find(*previous_names), kinds_of(names)
    refuse(label < 0, label_names, "the model has no label {}")
    is_hash = Vocabulary.of(_HASH).find(*previous_names) == 0
    refuse((previous < 0) & ~is_hash, previous_names, "the model has no label {}")
    cause = "# may mean the label # or no previous label for {}, so the line is ambiguous"
    refuse(is_hash & (previous >= 0) & (kind == 3), names, cause)
    previous[is_hash & (kind != 2)] = -1
    refuse((previous < 0) & (kind == 2), names, "{} has only pair weights: give a previous label")
    refuse((previous >= 0) & (kind == 1), names, "{} has no pair weights: its previous label is #")
    values = parse_numbers(numbers)
    refuse(~(np.abs(values) <= WEIGHT), numbers, "the weight {} is not a number, or is too large")
    return Weights(pack(owners, previous.astype(np.int64), label), values)
