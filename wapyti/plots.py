"""The confusion matrix and the training curves. matplotlib is imported only when drawing."""

import os
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from wapyti.errors import OptionError, WapytiError, show
from wapyti.files import Path, check_output, open_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
MOST_LABELS = 40  # in a readable matrix; rarer ones share a row and a column
LONGEST_NAME = 24
BLUE, ORANGE = "#2a6fb0", "#d9731a"


class Step(Protocol):
    """One iteration of training. Errors are in percent."""

    @property
    def iteration(self) -> int: ...
    @property
    def objective(self) -> float | None: ...
    @property
    def token_error(self) -> float | None: ...
    @property
    def sequence_error(self) -> float | None: ...


def check_plot_path(path: Path) -> None:
    """Fail now, not after the work, if a plot cannot be drawn or written to `path`."""
    if _format(path) not in FORMATS:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise OptionError(f"{os.fspath(path)}: a plot's name must end in one of {endings}")
    if find_spec("matplotlib") is None:
        raise WapytiError("plots need matplotlib: pip install matplotlib")
    check_output(path)


def plot_confusion(labels: Sequence[str], cells: NDArray[np.int64], path: Path) -> None:
    """Draw cells [n, 3]: gold, predicted and count. A cell's shade is its share of its row."""
    check_plot_path(path)
    _save(confusion_figure(labels, cells), path)


def plot_training(history: Sequence[Step], path: Path) -> None:
    """Draw the objective, if the solver has one, and the error rates by iteration."""
    check_plot_path(path)
    _save(training_figure(history), path)


def printable(label: str, longest: int = 60) -> str:
    """A label as valid text on one line, whatever bytes it holds."""
    return show(label.encode(errors="surrogateescape"), longest)[1:-1]


def confusion_figure(labels: Sequence[str], cells: NDArray[np.int64]) -> "Figure":
    from matplotlib.colors import PowerNorm

    if not len(labels):
        raise WapytiError("there are no labels to plot")
    names, counts = _commonest([printable(label, LONGEST_NAME) for label in labels], cells)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    cell = max(0.36, 0.06 * len(str(counts.max())) + 0.1)  # inches: the widest count must fit
    side = max(cell * len(names), 2.5) + 0.08 * max(map(len, names))
    figure = _figure(side + 2, side + 1)
    axes = figure.subplots()
    # The root brings out the small shares off the diagonal, which are what one looks for.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.4 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=7, color=colour)
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False, usetex=False)
    axes.set_yticks(range(len(names)), names, parse_math=False, usetex=False)
    axes.set(xlabel="predicted label", ylabel="gold label", title="Confusion matrix (tokens)")
    bar = figure.colorbar(image, shrink=0.6, ticks=[0, 0.01, 0.1, 0.25, 0.5, 1], format="{x:.0%}")
    bar.set_label("share of the gold label's tokens")
    return figure


def training_figure(history: Sequence[Step]) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    valued = [step for step in history if step.objective is not None]
    figure = _figure(7, 6 if valued else 3.5)
    panels = figure.subplots(2 if valued else 1, sharex=True, squeeze=False)[:, 0]
    if valued:
        objectives = np.array([step.objective for step in valued])
        panels[0].plot([step.iteration for step in valued], objectives, ".-", color="black")
        panels[0].set_ylabel("objective")
        if objectives.max() > 20 * objectives.min() > 0:  # else the first steps dwarf the rest
            panels[0].set_yscale("log")
    errors, iterations = panels[-1], [step.iteration for step in history]
    errors.plot(iterations, [s.sequence_error for s in history], ".-", c=ORANGE, label="sequences")
    errors.plot(iterations, [s.token_error for s in history], ".-", c=BLUE, label="tokens")
    errors.set_yscale("symlog", linthresh=1, linscale=0.5)  # errors may reach 0
    ticks = [0, 0.5, 1, 2, 5, 10, 20, 50, 100]
    errors.set_yticks(ticks, map(str, ticks))
    errors.set(xlabel="iteration", ylabel="error (%)", ylim=(-0.05, 130))
    errors.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    errors.legend(frameon=False)
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _commonest(names: list[str], cells: NDArray[np.int64]) -> tuple[list[str], NDArray[np.int64]]:
    """The matrix, with at most MOST_LABELS rows and columns: the last sums the rarer labels."""
    rows, columns, counts = cells.T
    places = np.arange(len(names))
    if len(names) > MOST_LABELS:
        frequency = np.bincount(rows, counts, len(names)) + np.bincount(columns, counts, len(names))
        kept = np.sort(np.argsort(-frequency, kind="stable")[: MOST_LABELS - 1])
        places[:] = len(kept)
        places[kept] = np.arange(len(kept))
        names = [*(names[y] for y in kept), f"({len(names) - len(kept)} others)"]
    matrix = np.zeros((len(names), len(names)), np.int64)
    np.add.at(matrix, (places[rows], places[columns]), counts)
    return names, matrix


def _figure(width: float, height: float) -> "Figure":
    # Not pyplot, which would pick a display and keep the figure alive.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def _format(path: Path) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _save(figure: "Figure", path: Path) -> None:
    with open_output(path) as file, warnings.catch_warnings():
        # A character that the font lacks shows as a box; a warning for each adds nothing.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=_format(path))
