"""A structural SVM over a corpus: |w|^2 / 2 + C * (mean hinge loss), counting wrong tokens."""

from collections.abc import Iterator

import numpy as np

from wapyti.compiled.threads import Team
from wapyti.errors import DataError
from wapyti.lattice.weights import Weights
from wapyti.monitor import log
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.objectives.margin.blocks import make_block_layout
from wapyti.objectives.margin.hinge import Truth
from wapyti.objectives.margin.workspace import STATE
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate
from wapyti.solvers.frank_wolfe import is_solved, minimise
from wapyti.solvers.state import State


def solve(
    objective: Likelihood, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate | None]:
    """The objective supplies the corpus and counts the errors; its own loss is not minimised."""
    corpus, n_labels = objective.corpus, objective.n_labels
    for token in np.flatnonzero(corpus.gold < 0):
        s = int(np.searchsorted(corpus.bounds, token, "right")) - 1
        raise DataError(f"sequence {s}, position {token - corpus.bounds[s]}: svm needs a label")
    if start.values.any():  # the dual cannot be recovered from weights
        log.warning("warning: svm trains from zero, not from the model's weights")
    layout = make_block_layout(
        corpus.bounds, corpus.unigrams, corpus.links, objective.n_observations, n_labels
    )
    costs = options.svm_c * corpus.shares / (corpus.shares.sum() or 1)
    truth = Truth(corpus.gold.astype(STATE), np.ones(n_labels))
    for last in minimise(layout, truth, costs, team):
        weights = layout.sparse(last.weights).astype(np.float32)
        at = objective.evaluate(weights, for_gradient=False)
        yield Iterate(weights, last.objective, at, last.objective)
        if is_solved(last, options.svm_c, options.epsilon):
            raise Finished(f"the duality gap is {last.gap / options.svm_c:.3g}, below epsilon")
