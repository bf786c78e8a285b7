"""Runs: tokens with one set of pair observations, whose pair residuals are summed together."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import Rows, take_rows, transpose
from wapyti.features.corpus import Corpus


class Runs(NamedTuple):
    tokens: Array  # int32: those that open no sequence, set by set
    starts: Array  # run r is tokens[starts[r]:starts[r + 1]]
    of: Rows  # each observation's and bundle's runs; the values are float32, and never left out
    squares: Array  # of those values, if `real`
    real: bool  # some value is not 1
    cells: Array  # int32 [all tokens]: where the gold pair lies in a matrix, or -1


def inner_tokens(corpus: Corpus) -> Array:
    """bool [tokens]: those that open no sequence."""
    inner = np.ones(len(corpus.gold), bool)
    inner[corpus.bounds[:-1]] = False
    return inner


def make_runs(corpus: Corpus, n_ids: int, stride: int, longest_run: int) -> Runs:
    links, gold, before = corpus.links, corpus.gold, np.roll(corpus.gold, 1)
    inner = inner_tokens(corpus) & (np.diff(links.rows.starts) > 0)
    tokens = np.flatnonzero(inner).astype(np.int32)
    tokens = tokens[np.argsort(links.sets[tokens], kind="stable")]
    opens = np.diff(links.sets[tokens], prepend=-1) != 0
    opens[::longest_run] = True
    of = transpose(take_rows(links.rows, tokens[opens]), n_ids)
    values = of.values.astype(np.float32) if len(of.values) else np.ones(len(of.ids), np.float32)
    cells = before * stride + gold
    cells[~inner | (before < 0) | (gold < 0)] = -1
    starts = np.append(np.flatnonzero(opens), len(tokens))
    real = bool((values != 1).any())
    squares = values**2 if real else values
    return Runs(tokens, starts, of._replace(values=values), squares, real, cells)
