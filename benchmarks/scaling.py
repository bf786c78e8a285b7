"""How wapyti's time and memory grow with its input, on one core.

python benchmarks/scaling.py FOLDER      # FOLDER holds corpora/ and patterns/
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from process import run

WAPYTI = [sys.executable, "-m", "wapyti"]
TRAIN = ["train", "-t", "1", "-i", "5", "-w", "0", "-o", "0"]


def measure(*arguments: str | Path) -> str:
    """Runs it again if it had kernels to compile."""
    figures, _ = run([*WAPYTI, *arguments])
    return f"{figures.seconds:.1f} s, {figures.megabytes:.0f} MB"


def sizes(shared: Path, work: Path) -> None:
    text = (shared / "corpora/conll2000/train.txt").read_bytes()
    rows = [line for line in text.splitlines(keepends=True) if line.strip()]
    inputs = {"1x": text, "10x": text * 10, "one sequence": b"".join((rows * 5)[:1_000_000])}
    pattern, data = shared / "patterns/crfpp-chunking.txt", work / "data"
    model, out = work / "model", work / "out"
    label: list[str | Path] = ["label", "-m", model, data, out]
    commands: dict[str, list[str | Path]] = {
        "train -i 5": [*TRAIN, "-p", pattern, data, model],
        "label --json": [*label, "--json"],
        "label --post -n 5": [*label, "--post", "-n", "5"],
        "label": label,
        "eval": ["eval", out],
        "dump": ["dump", model, work / "patch"],
        "update": ["update", "-m", model, work / "patch", work / "updated"],
    }
    columns = []
    for content in inputs.values():
        data.write_bytes(content)
        columns.append([measure(*command) for command in commands.values()])
    print(f"| command | {' | '.join(inputs)} |\n|---|---|---|---|")
    for cells in zip(commands, *columns, strict=True):
        print(f"| {' | '.join(cells)} |")


def shapes(work: Path) -> None:
    """100,000 generated tokens, whose word mostly tells the label."""
    data, model, pattern = work / "data", work / "model", work / "pattern"
    pattern.write_text("u:w=%x[0,0]\nu:p=%x[-1,0]\nu:n=%x[1,0]\nb\n")
    print("\n| labels | sequence length | train -i 5 | label |\n|---|---|---|---|")
    for n_labels, length in [(20, 1), (20, 100_000), *((n, 20) for n in (2, 20, 100, 700, 2000))]:
        chance = random.Random(0)
        with data.open("w") as file:
            for t in range(1, 100_001):
                word = int(5000 ** chance.random())
                label = (word + (chance.random() < 0.1)) % n_labels
                file.write(f"w{word} L{label}\n" + "\n" * (t % length == 0))
        trained = measure(*TRAIN, "-p", pattern, data, model)
        print(f"| {n_labels} | {length:,} | {trained} | {measure('label', '-m', model, data)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        sizes(parser.parse_args().shared, Path(folder))
        shapes(Path(folder))
