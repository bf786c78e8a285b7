"""Measure wapyti beside Wapiti and CRFsuite, and print a Markdown table.

Every program is pinned to one core (two in the threads rows) and timed as a whole process, after
a small run that compiles our kernels. A row runs its two programs in turn, several times over,
and gives medians. The exit status is 1 if a row could not be run.
"""

import argparse
import math
import os
import platform
import re
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import call_rows
import crfsuite_rows
import labelling_rows
import maintenance_rows
import report
import startup_rows
import training_rows
from bench import Bench
from process import RunError
from results import Record, Result, median_of

ROWS: dict[str, Callable[[Bench], Iterator[Result]]] = {
    **{name: partial(training_rows.beside_wapiti, name=name) for name in training_rows.WORKLOADS},
    **{
        f"new-{name}": partial(training_rows.beside_release, name=name)
        for name in training_rows.GAINS
    },
    "threads-chunk": partial(training_rows.threads, name="chunk", target=1.7),
    "threads-pos": partial(training_rows.threads, name="pos", target=1.8),
    "maintenance": maintenance_rows.commands,
    "unicode": training_rows.unicode_gain,
    "crfsuite": crfsuite_rows.crfsuite,
    "estimator": crfsuite_rows.estimator,
    "online": crfsuite_rows.online,
    "calls": call_rows.calls,
    **{name: partial(labelling_rows.large, name=name) for name in labelling_rows.LARGE},
    "json": labelling_rows.as_json,
    "many-labels": labelling_rows.many_labels,
    "post-n5": labelling_rows.posterior_nbest,
    "pipe": labelling_rows.pipe,
    "model": labelling_rows.model_files,
    "small": startup_rows.small,
    "help": startup_rows.help_text,
    "compile": startup_rows.first_run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Rows: {', '.join(ROWS)}.")
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds corpora/, patterns/ and models/")
    add("wapiti", type=Path, help="the Wapiti program")
    add("--rows", default=",".join(ROWS), help="comma-separated; '' only reports what --json holds")
    add("--json", type=Path, help="saved after each row; rows already there are kept or replaced")
    add("--chart", type=Path, help="a .png or .svg file of the speed-ups")
    add("--work", type=Path, help="a folder in which to keep the models (about 2 GB)")
    add("--release", type=Path, help="the wapyti program of release 0.1.1, for the rows beside it")
    add("--runs", type=int, default=3, help="of each row")
    add("--seconds", type=float, default=math.inf, help="run a row once if it takes longer")
    arguments = parser.parse_args()
    arguments.rows = [row for row in arguments.rows.split(",") if row]
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"unknown row {unknown[0]}: choose from {', '.join(ROWS)}")
    if not (arguments.shared / "corpora").is_dir():
        parser.error(f"{arguments.shared} has no corpora/ folder")
    if not os.access(arguments.wapiti, os.X_OK):
        parser.error(f"{arguments.wapiti} is not a program")
    if arguments.chart and arguments.chart.suffix not in (".png", ".svg"):
        parser.error("the chart's name must end in .png or .svg")
    return arguments


def describe_machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = names[0] if names else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"


def run_rows(arguments: argparse.Namespace, record: Record, work: Path) -> list[str]:
    """Fill in the record, and return the rows that failed."""
    work.mkdir(parents=True, exist_ok=True)
    wapyti = Path(sysconfig.get_path("scripts"), "wapyti")
    wapiti = arguments.wapiti.resolve()
    bench = Bench(arguments.shared, work, wapiti, wapyti, arguments.release)
    failed = []
    for row in arguments.rows:
        print(f"* {row}", file=sys.stderr)
        record.machine = describe_machine()
        record.rows[row] = []
        try:
            begin, runs = time.monotonic(), [list(ROWS[row](bench))]
            if time.monotonic() - begin <= arguments.seconds:
                runs += [list(ROWS[row](bench)) for _ in range(arguments.runs - 1)]
            record.rows[row] = [median_of(list(same)) for same in zip(*runs, strict=True)]
            for result in record.rows[row]:
                print("  " + " | ".join(report.cells(result)), file=sys.stderr)
        except (RunError, OSError) as error:
            print(f"  failed: {error}", file=sys.stderr)
            failed.append(row)
        if arguments.json:
            record.save(arguments.json)
    return failed


def main() -> int:
    arguments = parse_arguments()
    stored = arguments.json and arguments.json.exists()
    record = Record.load(arguments.json) if stored else Record()
    with tempfile.TemporaryDirectory() as scratch:
        failed = run_rows(arguments, record, arguments.work or Path(scratch))
    results = [result for row in ROWS for result in record.rows.get(row, [])]
    print(f"{record.machine}\n\n{report.table(results)}")
    if failed:
        print(f"Failed to run: {', '.join(failed)}.")
    if arguments.chart:
        report.chart(results, record.machine, arguments.chart)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
