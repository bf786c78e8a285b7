"""What cross-validation found, as data and as text."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from wapyti.evaluation.report import Report
from wapyti.evaluation.tables import aligned, shown


class Row(NamedTuple):
    setting: dict[str, Any]
    report: Report  # of all folds' predictions together
    spread: float  # the standard deviation of the folds' accuracies
    active: float  # weights that are not zero, on average

    def as_dict(self) -> dict[str, Any]:
        setting = {name: _plain(value) for name, value in self.setting.items()}
        figures = {"spread": self.spread, "weights": self.active}
        return {"setting": setting, **self.report.summary(), **figures}


class Worth(NamedTuple):
    """Of one pattern, in the best setting."""

    pattern: str
    worth: float  # the metric with the pattern, less that without it
    p_value: float  # of so large a difference, if the pattern made none
    without: Row

    def as_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "without": self.without.as_dict()}


@dataclass(frozen=True, eq=False)
class Table:
    rows: list[Row]
    best: Row
    ablation: list[Worth]  # most valuable first; empty unless it was asked for
    metric: str
    folds: int
    _predict: Callable[[], list[list[str]]]

    @property
    def predictions(self) -> list[list[str]]:
        """The best setting's label for each token of each sequence, from the other folds' model."""
        return self._predict()

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti cv --json` prints."""
        return {
            "metric": self.metric,
            "folds": self.folds,
            "best": self.best.as_dict(),
            "rows": [row.as_dict() for row in self.rows],
            "ablation": [item.as_dict() for item in self.ablation],
        }

    def __str__(self) -> str:
        entities = self.best.report.has_entities or self.metric == "f1"
        names = ["precision", "recall", "f1"] * entities
        cells = [[*self.best.setting, "accuracy", "+/-", *names, "weights", ""]]
        for row in self.rows:
            rates = row.report.accuracy, row.spread, *(getattr(row.report, name) for name in names)
            values = (shown(str(_plain(value))) for value in row.setting.values())
            marks = f"{row.active:.0f}", "best" * (row is self.best)
            cells.append([*values, *(f"{100 * rate:.2f}" for rate in rates), *marks])
        worths = [["pattern", f"{self.metric} without", "worth", "p-value", "weights"]]
        for pattern, worth, p_value, without in self.ablation:
            rate = getattr(without.report, self.metric)
            figures = f"{100 * rate:.2f}", f"{100 * worth:+.2f}", f"{p_value:.4f}"
            worths.append([shown(pattern), *figures, f"{without.active:.0f}"])
        return aligned(cells, 0) + f"\n\n{aligned(worths)}" * bool(self.ablation)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
