import sys
from types import SimpleNamespace

import numpy as np
import pytest

from wapyti import plots
from wapyti.errors import FileError, OptionError, WapytiError


def cells(matrix):
    return np.column_stack([*np.nonzero(matrix), np.array(matrix)[np.nonzero(matrix)]])


def history(objectives):
    return [
        SimpleNamespace(iteration=i, objective=value, token_error=8 / i, sequence_error=60 / i)
        for i, value in enumerate(objectives, 1)
    ]


@pytest.mark.parametrize(
    ("name", "magic"), [("c.png", b"\x89PNG"), ("c.SVG", b"<?xml"), ("c.pdf", b"%PDF")]
)
@pytest.mark.filterwarnings("error")
def test_any_label_is_plain_text_in_any_format(tmp_path, name, magic):
    labels = ["$\\nonsense{$", "\udce9", "\x01", "名詞", "x" * 500]
    plots.plot_confusion(labels, cells(np.eye(5, dtype=np.int64)), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_gold_labels_are_rows():
    axes = plots.confusion_figure(["a", "b"], cells([[3, 1], [0, 0]])).axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0, 0): "3",
        (1, 0): "1",
    }
    assert axes.images[0].get_array().tolist() == [[0.75, 0.25], [0, 0]]


def test_rare_labels_are_merged_and_no_token_is_lost():
    counts = np.diag(np.arange(300))
    axes = plots.confusion_figure([f"y{i}" for i in range(300)], cells(counts)).axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()][-2:] == ["y299", "(261 others)"]
    assert sum(int(text.get_text()) for text in axes.texts) == counts.sum()


def test_curves_hold_the_history():
    objective, errors = plots.training_figure(history([900.0, 30.0])).axes
    assert objective.lines[0].get_xydata().tolist() == [[1, 900], [2, 30]]
    curves = {line.get_label(): list(line.get_ydata()) for line in errors.lines}
    assert curves == {"tokens": [8, 4], "sequences": [60, 30]}


@pytest.mark.parametrize("objectives", [[], [None, None], [0.0]])
@pytest.mark.filterwarnings("error")
def test_short_histories_and_solvers_without_an_objective(tmp_path, objectives):
    plots.plot_training(history(objectives), tmp_path / "t.png")
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_bad_paths_are_refused_early(tmp_path):
    with pytest.raises(OptionError, match="must end in"):
        plots.check_plot_path(tmp_path / "model")
    with pytest.raises(FileError, match="cannot write"):
        plots.check_plot_path(tmp_path / "missing" / "c.png")
    plots.check_plot_path(tmp_path / "c.png")
    assert not list(tmp_path.iterdir())


def test_a_missing_matplotlib_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(WapytiError, match="pip install matplotlib"):
        plots.plot_training(history([1.0]), tmp_path / "t.png")
