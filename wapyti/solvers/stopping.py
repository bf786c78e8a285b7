"""The rules that end training, whatever the solver."""

from collections.abc import Callable
from typing import Any

from wapyti.compiled.jit import Array
from wapyti.options import Options

Recall = Callable[[], Array]
MOVING = 0.02  # an objective that falls by this share over the window has not settled
LONG_WINDOW = 10
STALLED = 50  # iterations
PLATEAU_STRICTNESS = 200  # on a plateau, the objective must move this many times less


class Stopping:
    """Wapiti's two window rules, held back while training is still on its opening plateau.

    `history` has (objective, token error) per iteration; a resumed run passes its old one.
    `held_out` says that the errors are another set's.
    """

    def __init__(self, options: Options, history: list[list[Any]], held_out: bool) -> None:
        self.options, self.history, self.held_out = options, history, held_out
        self._best: list[float] = []  # the least objective up to each iteration

    def reason(self, objective: float, error: float | None, recall: Recall | None) -> str | None:
        """Record an iteration. Returns why training should stop there, if it should.

        Only without the error rule may the errors be absent. `recall` is on the training set.
        """
        self.history.append([objective, error])
        for value, _ in self.history[len(self._best) :]:
            self._best.append(min([value, *self._best[-1:]]))
        options, reads, reason = self.options, self.options.solver.options, None
        if options.objwin and "objwin" in reads:
            if self._fall(max(options.objwin, 2)) < options.stopeps:
                reason = f"the objective fell by less than {options.stopeps:g} of itself"
                reason += f" over {options.objwin} iterations"
        if options.stopwin and len(self.history) >= options.stopwin and "stopwin" in reads:
            errors = [error for _, error in self.history[-options.stopwin :]]
            settled = self.held_out or self._fall(min(options.stopwin, LONG_WINDOW)) < max(
                MOVING, options.stopeps
            )
            if max(errors) - min(errors) < options.stopeps and settled:
                reason = f"the error varied by less than {options.stopeps:g} points"
                reason += f" over {options.stopwin} iterations"
            elif options.stopeps and self._fall(max(STALLED, options.stopwin)) < 1e-7:
                return "the objective no longer falls"  # ties can keep the error flickering
        if reason and recall and _on_plateau(recall):
            strict = options.stopeps / PLATEAU_STRICTNESS
            window = LONG_WINDOW if strict < MOVING else 1
            return reason if self._fall(window) < strict else None
        return reason

    def _fall(self, window: int) -> float:
        """The share by which the best objective so far fell over the last `window` values."""
        if len(self.history) < window:
            return float("inf")
        return (self._best[-window] - self._best[-1]) / max(self._best[-1], 1)


def _on_plateau(recall: Recall) -> bool:
    """Whether most errors are on labels that are all but never found."""
    tokens, found = recall()
    missed = tokens - found
    return bool(2 * missed[10 * found < tokens].sum() > missed.sum())
