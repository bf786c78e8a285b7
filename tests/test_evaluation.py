import json
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from commands import call

from wapyti.errors import DataError, OptionError
from wapyti.evaluation.report import Counts
from wapyti.evaluation.scoring import evaluate, evaluate_file, score

GOLD = [["B-a", "I-a", "O", "B-b"], ["B-a", "O"]]
GUESS = [["B-a", "O", "O", "B-b"], ["B-a", "O"]]


def conll_counts(gold, predicted):
    """Gold, predicted and correct chunks by type, in one pass over tokens as conlleval counts."""

    def starts(last, now):
        return now[0] != "O" and (now[0] == "B" or last[0] == "O" or last[2:] != now[2:])

    def ends(last, now):
        return last[0] != "O" and (now[0] in "BO" or last[2:] != now[2:])

    wanted, found, correct = Counter(), Counter(), Counter()
    last_gold = last_guess = "O"
    matching = False
    for golds, guesses in zip(gold, predicted, strict=True):
        for now_gold, now_guess in zip([*golds, "O"], [*guesses, "O"], strict=True):
            closed = ends(last_gold, now_gold), ends(last_guess, now_guess)
            correct[last_gold[2:]] += matching and all(closed)
            matching = matching and not any(closed)
            opened = starts(last_gold, now_gold), starts(last_guess, now_guess)
            matching = matching or (all(opened) and now_gold[2:] == now_guess[2:])
            wanted[now_gold[2:]] += opened[0]
            found[now_guess[2:]] += opened[1]
            last_gold, last_guess = now_gold, now_guess
    return {kind: (wanted[kind], found[kind], correct[kind]) for kind in wanted + found}


def noisy(seed, size):
    rng = random.Random(seed)
    labels = ["O", "B-a", "I-a", "B-b", "I-b", "I-c"]
    gold = [rng.choices(labels, k=rng.randint(1, 9)) for _ in range(size)]
    return gold, [[rng.choice([y, y, y, rng.choice(labels)]) for y in ys] for ys in gold]


def columns(gold, predicted, row="w{at} {gold}\t{guess}\n", head=""):
    return "".join(
        head
        + "".join(
            row.format(at=at, gold=gold, guess=guess)
            for at, (gold, guess) in enumerate(zip(*pair, strict=True))
        )
        + "\n"
        for pair in zip(gold, predicted, strict=True)
    )


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "labelled.txt"
        path.write_bytes(text.encode(errors="surrogateescape"))
        return path

    return save


@pytest.mark.parametrize("seed", range(10))
def test_entities_agree_with_conlleval(seed):
    gold, predicted = noisy(seed, 60)
    assert evaluate(gold, predicted).entities == conll_counts(gold, predicted)


def test_a_worked_example():
    report = evaluate(GOLD, GUESS)
    assert (report.accuracy, report.sequence_accuracy) == (5 / 6, 1 / 2)
    assert (report.precision, report.recall, report.f1) == (2 / 3, 2 / 3, 2 / 3)
    assert report.labels["O"] == Counts(gold=2, predicted=3, correct=2)
    assert (report.labels["O"].precision, report.labels["O"].f1) == (2 / 3, 4 / 5)
    assert list(report.labels) == ["B-a", "B-b", "I-a", "O"]
    assert report.confusion.tolist() == [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 2]]
    assert report.as_dict()["confusion"]["I-a"] == {"O": 1}
    assert "83.33% of 6" in str(report)


def test_grobid_fields():
    report = evaluate([["I-<a>", "<a>", "I-<other>"]], [["I-<a>", "I-<a>", "I-<other>"]])
    assert (report.scheme, report.entities) == ("grobid", {"<a>": (1, 2, 0)})


@pytest.mark.parametrize("labels", [[], [[]], [["O"]]])
def test_no_entities_give_zeros(labels):
    report = evaluate(labels, labels)
    assert (report.precision, report.recall, report.f1) == (0, 0, 0)
    assert "nan" not in str(report)


def test_unused_labels_are_left_out():
    ids = np.array([2, 0], np.int32)
    report = score([b"O", b"B-unused", b"B-a"], ids, ids, np.array([0, 2]))
    assert (list(report.labels), list(report.entities)) == (["B-a", "O"], ["a"])
    with pytest.raises(DataError, match="known gold label"):
        score([b"O"], np.array([-1]), np.array([0]), np.array([0, 1]))


@pytest.mark.parametrize(
    ("gold", "predicted", "cause"),
    [
        ([["O"]], [], "1 gold sequences, but 0"),
        ([["O"], ["O"]], [["O"], []], "sequence 1: 1 gold labels, but 0"),
        (["O"], ["O"], "sequence 0: expected a list"),
        ([["O", 3]], [["O", "O"]], "sequence 0, position 1"),
    ],
)
def test_bad_lists_are_refused(gold, predicted, cause):
    with pytest.raises(DataError, match=cause):
        evaluate(gold, predicted)


def test_a_scheme_that_does_not_fit_is_refused():
    with pytest.raises(OptionError, match="does not fit the grobid scheme"):
        evaluate(GOLD, GUESS, "grobid")


def test_a_file_of_several_batches(saved):
    gold, predicted = noisy(0, 4000)
    path = saved(columns(gold, predicted, "x" * 100 + "{at} {gold} {guess}\n"))
    assert evaluate_file(path).as_dict() == evaluate(gold, predicted).as_dict()


@pytest.mark.parametrize("row", ["{gold} {guess}\n", "# {gold}\t{guess} \r\n"])
def test_files_as_people_save_them(saved, row):
    path = saved("\ufeff\n" + columns(GOLD, GUESS, row).rstrip())
    assert evaluate_file(path).as_dict() == evaluate(GOLD, GUESS).as_dict()


def test_scored_output_is_read_and_only_best_paths_count(saved):
    row = "w {gold}\t{guess}\t{guess}/0.500000\n"
    text = "".join(
        columns([gold], [guess], row, "# 0 1.250000\n") + columns([gold], [gold], row, "# 1 -inf\n")
        for gold, guess in zip(GOLD, GUESS, strict=True)
    )
    assert evaluate_file(saved(text)).as_dict() == evaluate(GOLD, GUESS).as_dict()


def test_repeated_sequences_are_not_taken_for_nbest(saved):
    assert evaluate_file(saved(columns(GOLD[:1] * 2, GUESS[:1] * 2))).sequences == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "no labelled tokens"),
        ("w O O\n\nO\n", r"labelled\.txt:3: expected a gold and a predicted"),
        ("# 0 1.000000\nO\tO/1.000000\n", ":2: .*without -l"),
        ("# 0 1.000000\nw O\tO\tO/1.000000\n\nw O O\n", ":4: expected '# RANK SCORE'"),
        ("v a\ta\n\nv a\tb\n\nw b\tb\n\nw b\ta\n", "label -n"),
        ('{"tokens": ["w"], "labels": ["O"]}\n', "--json"),
        ("".join(f"word{i}\tO\n" for i in range(30)), "have gold labels"),
        ("a PUNCT\tB-day\nb NOPUNCT\tB-year\n" * 30, "have gold labels"),
    ],
)
def test_other_output_is_refused_by_name(saved, text, cause):
    with pytest.raises(DataError, match=cause):
        evaluate_file(saved(text))


def test_labels_that_are_not_utf8(saved):
    report = evaluate_file(saved("w B-\udce9 B-\udce9\n"))
    assert list(report.entities) == ["\udce9"]
    assert "B-\\xe9" in str(report)


def run_eval(*arguments, text=""):
    return call("eval", *arguments, stdin=text.encode()).out.decode()


def test_command_reads_a_pipe_and_prints_json():
    done = run_eval("--json", text=columns(GOLD, GUESS))
    assert json.loads(done) == evaluate(GOLD, GUESS).as_dict()


def test_command_prints_tables_and_plots(saved, tmp_path):
    done = run_eval(saved(columns(GOLD, GUESS)), "--scheme", "plain", "--plot", tmp_path / "c.png")
    assert done == f"{evaluate(GOLD, GUESS, 'plain')}\n"
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_command_refuses_a_bad_plot_before_reading(tmp_path):
    with pytest.raises(OptionError, match="must end in"):
        run_eval("--plot", tmp_path / "c.txt", text="one-column\n")


def test_macro_averages_weigh_each_label_and_type_alike():
    report = evaluate(GOLD, GUESS)
    assert report.macro_labels == pytest.approx((2 / 3, 3 / 4, 0.7))
    assert report.as_dict()["macro"]["entities"] == {"precision": 0.75, "recall": 0.75, "f1": 0.75}
    assert str(report).count("(macro)") == 2


@pytest.mark.parametrize("scheme", ["auto", "bio"])
def test_strays_are_outside_and_are_named(scheme):
    gold = [["[CLS]", "B_PER", "I_PER", "I_PER", "O", "B_LOC", "X", "PAD"]]
    guess = [["[CLS]", "B_PER", "I_PER", "O", "O", "B_LOC", "X", "PAD"]]
    report = evaluate(gold, guess, scheme)
    assert (report.f1, report.scheme, report.strays) == (0.5, "bio", ["PAD", "X", "[CLS]"])
    assert "bio; counted as outside: PAD, X, [CLS]" in str(report)


def test_plain_tags_get_no_entity_scores_unless_asked():
    tags = [["DT", "NN", "NN", "-LRB-"]]
    assert "ntit" not in str(evaluate(tags, tags)) and "(all)" not in str(evaluate(tags, tags))
    assert "Run F1            100.00%" in str(evaluate(tags, tags, "plain"))


def test_columns_that_share_no_label_are_refused(saved):
    with pytest.raises(DataError, match=r"labelled\.txt:1: .* none of the predicted"):
        evaluate_file(saved("a B-x b-x\nb O o\n"))
    for guess in ["b-x", "o"], ["1", "0"]:
        with pytest.raises(DataError, match="none in common"):
            evaluate([["B-x", "O"]], [guess])
    assert evaluate([["B-x", "I-x"]], [["B-y", "I-y"]]).f1 == evaluate([["A"]], [["B"]]).f1 == 0


def test_memory_is_linear_in_the_labels(saved):
    labels = [[f"{letter}-{i}"] for i in range(5000) for letter in "BI"]
    path = saved(columns(labels, labels))
    evaluate_file(path)
    tracemalloc.start()
    report = evaluate_file(path)
    assert len(report.as_dict()["confusion"]) == 10_000 and str(report)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # one byte per pair of labels would be 100 MB
