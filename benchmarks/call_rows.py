"""Rows that time single calls from Python, which `call_job.py` makes."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Bench
from process import run
from results import Measure, Result
from training_rows import CHUNK, model_of

TARGETS = {"predict_single": 2, "predict": 4}


def calls(bench: Bench) -> Iterator[Result]:
    job, output = Path(__file__).with_name("call_job.py"), bench.work / "calls.json"
    run([sys.executable, job, bench.corpus(CHUNK.corpus), model_of(bench, CHUNK)], output=output)
    for name, (ours, peer) in json.loads(output.read_text()).items():
        target = TARGETS.get(name.partition(",")[0])
        yield Result(name, Measure(ours), peer and Measure(peer), "CRFsuite", target=target)
