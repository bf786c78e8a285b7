"""Measure how well each way of choosing what to label next spends a budget of tokens.

    python benchmarks/choosing.py PATTERNS TRAIN TEST [--step TOKENS]

TRAIN plays the unlabelled pool, and its labels the person who labels. Every way starts from the
same random sequences, and in each round takes sequences in its order until it has labelled STEP
more tokens. The table gives the token error on TEST in percent: the mean, least and most over
the seeds.
"""

import argparse
import random
import statistics
from pathlib import Path

from corpora import tables

import wapyti

# Of what `label --json` gives for a sequence, the key to sort by.
WAYS = {
    "at random": None,
    "lowest `probability`": lambda record: record["probability"],
    "highest `uncertainty`": lambda record: -record["uncertainty"],
}


def errors(pool, test, key, arguments):
    """The error after each round."""
    chosen, n_tokens, gold = [], 0, [[row[-1] for row in rows] for rows in test]
    for budget in range(arguments.step, arguments.step * arguments.rounds + 1, arguments.step):
        while pool and n_tokens < budget:
            chosen.append(pool.pop(0))
            n_tokens += len(chosen[-1])
        model = wapyti.train(chosen, pattern=arguments.patterns, nthread=1)
        yield 100 * (1 - wapyti.evaluate(gold, model.label_batch(test)).accuracy)
        if key:
            pool.sort(key=lambda rows, model=model: key(model.describe(rows)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    for name in ("patterns", "train", "test"):
        parser.add_argument(name, type=Path)
    for name, default in (("step", 5000), ("rounds", 6), ("seeds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    train, test = list(tables(arguments.train)), list(tables(arguments.test))
    budgets = [f"{arguments.step * (1 + n):,}" for n in range(arguments.rounds)]
    print("| Tokens labelled |", " | ".join(budgets), "|")
    print("|---" * (1 + len(budgets)) + "|")
    for name, key in WAYS.items():
        runs = [
            list(errors(random.Random(seed).sample(train, len(train)), test, key, arguments))
            for seed in range(arguments.seeds)
        ]
        cells = (
            f"{statistics.mean(rates):.2f} ({min(rates):.2f} to {max(rates):.2f})"
            for rates in zip(*runs, strict=True)
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
