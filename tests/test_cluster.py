"""Training on a real cluster of worker processes gives the one-machine model, or a clear error."""

import gzip
import os
import pickle
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

import wapyti
from wapyti.errors import ClusterError, DataError, FileError, OptionError, ResourceError
from wapyti.features.patterns import read_patterns
from wapyti.features.reading import Reading
from wapyti.lattice.weights import Weights, no_weights
from wapyti.model.storage import load_model
from wapyti.monitor import Monitor
from wapyti.options import Options
from wapyti.training.assembly import assemble
from wapyti.training.data import drop_rare, make_plan, read_dataset
from wapyti.training.job import Job, run, save_state

distributed = pytest.importorskip("distributed")

from wapyti.cluster import connection, objective, placement  # noqa: E402
from wapyti.cluster.independent_jobs import count_slots, map_on_cluster  # noqa: E402
from wapyti.cluster.key_compression import compressed  # noqa: E402
from wapyti.cluster.ranges import read_share, share_out  # noqa: E402
from wapyti.training.distributed import distribute  # noqa: E402

PATTERN_TEXT = b"u:%x[0,0]\nu:l=%x[-1,0]\n*:%x[0,1]\nb\n"
PATTERNS = read_patterns(PATTERN_TEXT, "patterns")
WAPYTI = [sys.executable, "-m", "wapyti"]


def sentences(n=240, seed=0, hidden=0.0):
    """Later sentences bring new words and a new label, so that parts number them differently."""
    rng, lines = random.Random(seed), []
    for s in range(n):
        for _ in range(rng.randint(1, 9)):
            word = int(rng.paretovariate(0.5)) % (20 + s)
            label = "ABCD"[(word + (rng.random() < 0.2)) % (3 if s < n // 2 else 4)]
            label = "?" if s < n // 2 and rng.random() < hidden else label
            lines.append(f"w{word} t{word % 5} {label}\n")
        lines.append(rng.choice(["\n", " \r\n", "\n\n"]))
    return "".join(lines)


def write(path, text):
    path.write_bytes(text.encode())
    return path


def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


class Local:
    """A scheduler and workers, started as the manual says."""

    def __init__(self, folder):
        self.address, self.folder, self.processes = free_address(), folder, []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        command.append("--dashboard-address=127.0.0.1:0")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, **quiet))
        return self.processes[-1]

    def add_workers(self, n):
        wanted = len(self.client.nthreads()) + n
        for _ in range(n):
            self.start("worker", self.address, "--nthreads=1", "--no-nanny")
        self.client.wait_for_workers(wanted, timeout=60)

    def kill_worker(self):
        """The one with the first part, which also takes the final sum."""
        os.kill(min(self.client.run(os.getpid).items())[1], signal.SIGKILL)


@contextmanager
def local_cluster(folder, n_workers):
    local = Local(folder)
    try:
        port = local.address.rpartition(":")[2]
        local.scheduler = local.start("scheduler", "--port", port, "--scheduler-file=scheduler")
        with distributed.Client(local.address, timeout=60, set_as_default=False) as local.client:
            local.add_workers(n_workers)
            yield local
    finally:
        for process in local.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster"), 3) as local:
        yield local


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "data.txt", sentences())


def train(data, address=None, callback=None, patterns=PATTERNS, job=None, **options):
    options = Options(**{"maxiter": 6, "nthread": 1, **options})
    job = Job(data, options, patterns, cluster=address, **(job or {}))
    trained = run(job, Monitor(callback))
    save_state(job, trained)
    return trained


def assert_alike(spread_out, alone):
    assert spread_out.failure is None
    for name in ("labels", "observations"):
        assert getattr(spread_out.model, name).tolist() == getattr(alone.model, name).tolist()
    objectives = [[step.objective for step in t.history] for t in (spread_out, alone)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)
    assert spread_out.history[-1].token_error == pytest.approx(alone.history[-1].token_error, abs=1)


@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.parametrize("n", [1, 2, 7, 500])
def test_shares_hold_each_sequence_once_with_its_line_numbers(tmp_path, n, by_line):
    def rows(shares):
        batches = [batch for share in shares for batch in read_share(share, True)]
        opening = [b.origin[slice(None) if by_line else b.bounds[:-1]].tolist() for b in batches]
        lines = [line for batch in batches for line in batch.lines.tolist()]
        return lines, [number for numbers in opening for number in numbers]

    text = sentences(12).rstrip()
    lines = ["", *text.split("\n")]
    used = [i for i, line in enumerate(lines) if line.strip()]
    firsts = [i for i in used if by_line or not lines[i - 1].strip()]
    shares = share_out(write(tmp_path / "data.txt", "\ufeff" + text), by_line, n)
    assert rows(shares) == ([lines[i].encode() for i in used], firsts)


@pytest.mark.parametrize("fan", [2, 4])
def test_the_objective_is_the_one_machine_one(cluster, data, monkeypatch, fan):
    monkeypatch.setattr(objective, "FAN", fan)  # with 2, three parts make a tree
    options = Options()
    plan = make_plan(PATTERNS, None, options)
    whole = read_dataset(data, plan, options, Monitor())
    alone = assemble(whole, options).objective
    nothing, rng = no_weights().astype(np.float32), np.random.default_rng(0)
    keys = alone.evaluate(nothing).gradient(nothing, 0.0).keys
    weights, other = (
        Weights(keys, (rng.normal(size=len(keys)) * (rng.random(len(keys)) < 0.2)).astype("f4"))
        for _ in range(2)
    )
    with distribute(cluster.address, data, plan, options) as (prepared, n_sequences):
        parts = prepared.objective
        assert n_sequences == whole.corpus.n_sequences
        there, here = parts.evaluate(weights), alone.evaluate(weights)
        assert there.loss == pytest.approx(here.loss, rel=1e-5) and there.errors == here.errors
        parts.evaluate(other)  # an evaluation holds whatever is evaluated next
        assert np.array_equal(there.recall(), here.recall())
        parts.evaluate(other)
        for kept, threshold in [(weights, 0.7), (other, 0.7), (weights, 3.0), (other, np.inf)]:
            found, expected = there.gradient(kept, threshold), here.gradient(kept, threshold)
            assert np.array_equal(found.keys, expected.keys)
            assert np.allclose(found[1:], expected[1:], rtol=1e-3, atol=1e-3)


def test_the_scales_of_values_are_the_one_machine_ones(cluster, tmp_path):
    rows = (f"w{i % 7} {i * 10.0 ** (i % 7 - 5)} {'AB'[i % 2]}\n\n" for i in range(90))
    data, options = write(tmp_path / "data.txt", "".join(rows)), Options(min_count=13)
    plan = make_plan(read_patterns(b"*:%x[0,0]%v[0,1]\nb\n", "patterns"), None, options)
    whole = drop_rare(read_dataset(data, plan, options, Monitor()), options.min_count)
    alone = assemble(whole, options).objective.scales
    with distribute(cluster.address, data, plan, options) as (prepared, _):
        assert len(alone) == 7 and np.array_equal(prepared.objective.scales, alone)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algo": "rprop"},
        {"type": "memm"},
        {"type": "maxent"},
        {"me": True},
        {"rho1": 0},
        {"min_count": 3},
    ],
    ids=str,
)
def test_the_model_is_the_one_machine_one(cluster, data, options):
    assert_alike(train(data, cluster.address, **options), train(data, **options))


@pytest.mark.parametrize("hidden", [0.3, 1.0])
def test_parts_may_hide_some_labels_or_all(cluster, tmp_path, hidden):
    data = write(tmp_path / "data.txt", sentences(hidden=hidden))
    options = {"partial": "?", "algo": "rprop"}
    assert_alike(train(data, cluster.address, **options), train(data, **options))


def test_partial_labels_reach_the_same_optimum(cluster, tmp_path):
    """The curvature's estimate is not a sum over parts here, so l-bfgs takes other steps."""
    data = write(tmp_path / "data.txt", sentences(hidden=0.3))
    options = {"partial": "?", "rho2": 5, "stopeps": 0, "maxiter": 30}
    found, expected = (train(data, at, **options).history[-1] for at in (cluster.address, None))
    assert found.objective == pytest.approx(expected.objective, rel=1e-4)


def test_parts_may_be_empty(cluster, tmp_path):
    data = write(tmp_path / "data.txt", "a x A\nb y B\na y A\n")
    assert_alike(train(data, cluster.address, maxiter=2), train(data, maxiter=2))


@pytest.mark.parametrize("patterns", [None, PATTERNS], ids=["same", "grown"])
def test_going_on_from_a_model_with_a_development_set(cluster, data, tmp_path, patterns):
    other = write(tmp_path / "other.txt", sentences(40, seed=1))
    given = {"job": {"start": train(other).model, "devel": other}, "patterns": patterns}
    given["min_count"] = 2
    assert_alike(train(data, cluster.address, **given), train(data, **given))


def test_a_saved_state_resumes_on_one_machine_or_many(cluster, data, tmp_path):
    train(data, cluster.address, job={"sstate": tmp_path / "state"}, maxiter=3)
    given = {"job": {"rstate": tmp_path / "state"}, "maxiter": 3}
    resumed = train(data, cluster.address, **given)
    assert_alike(resumed, train(data, **given))
    assert resumed.history[-1].objective == pytest.approx(train(data).history[-1].objective, 1e-3)


@pytest.mark.parametrize(
    ("owner", "moment", "call"),
    [
        (placement.Placement, "call", 0),  # while the parts are being read
        (objective.ClusterLikelihood, "evaluate", 3),
        (objective.ClusterLikelihood, "_gradient", 3),
    ],
)
def test_a_killed_worker_changes_nothing(cluster, data, monkeypatch, caplog, owner, moment, call):
    expected = train(data, cluster.address).model.weights
    method, calls = getattr(owner, moment), iter(range(1000))

    def interrupted(*args):
        if next(calls) == call:
            cluster.kill_worker()
        return method(*args)

    monkeypatch.setattr(owner, moment, interrupted)
    monkeypatch.setattr(placement, "RESTART_SECONDS", 0)
    monkeypatch.setattr(placement.log, "handlers", [caplog.handler])
    trained = train(data, cluster.address)
    cluster.add_workers(1)
    assert trained.failure is None and "rebuilding" in caplog.text
    assert all(map(np.array_equal, trained.model.weights, expected))


def test_a_part_is_not_rebuilt_from_a_changed_file(cluster, data, monkeypatch):
    def sabotage(progress):
        if progress.iteration == 2:
            data.write_bytes(data.read_bytes().replace(b"w1 ", b"w2 "))
            cluster.kill_worker()

    monkeypatch.setattr(placement, "RESTART_SECONDS", 0)
    trained = train(data, cluster.address, sabotage)
    cluster.add_workers(1)
    assert "has changed" in str(trained.failure)
    assert len(trained.history) == 2 and len(trained.model.weights.keys)


def test_a_lost_scheduler_leaves_the_last_good_model(data, tmp_path):
    patterns, model = write(tmp_path / "patterns", PATTERN_TEXT.decode()), tmp_path / "model"
    with local_cluster(tmp_path, 1) as local:
        local.client.close()
        command = [*WAPYTI, "train", "--cluster", local.address, "-p", patterns, data, model]
        with subprocess.Popen([*command, "-e", "0"], stderr=subprocess.PIPE, text=True) as process:
            assert any("[   2]" in line for line in process.stderr)
            local.scheduler.kill()
            rest = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    assert "lost the scheduler" in rest[-1] and f"-m {model}.partial" in rest[-1]
    assert [line for line in rest[:-1] if not line.startswith(("  [", "    stopped", "* "))] == []
    assert len(load_model(f"{model}.partial").weights.keys) and not model.exists()


def test_a_misread_file_is_refused_and_read_as_told(cluster, data, tmp_path):
    text = data.read_bytes()
    noted = text + b"\n# the end of it\n"
    data.write_bytes(noted)
    (packed := tmp_path / "data.txt.gz").write_bytes(gzip.compress(noted))
    line = noted.count(b"\n")
    for path in (data, packed):
        with pytest.raises(DataError, match=f"{path.name}:{line}: .*--skip"):
            train(path, cluster.address)
        source = Reading(skip="^# ").of(path)
        assert_alike(train(source, cluster.address), train(source))


def test_the_first_bad_line_is_named_with_its_true_number(cluster, data):
    lines = data.read_bytes().split(b"\n")
    lines[len(lines) // 2] = lines[-5] = b"short"
    data.write_bytes(b"\n".join(lines))
    with pytest.raises(DataError, match=f"data.txt:{len(lines) // 2 + 1}: 'short' has 1 of"):
        train(data, cluster.address)


def test_data_without_labels(cluster, tmp_path):
    with pytest.raises(DataError, match="no labelled sequence"):
        train(write(tmp_path / "empty.txt", ""), cluster.address)


@pytest.mark.parametrize(
    ("change", "message"),
    [(os.unlink, "a worker cannot read"), (lambda p: write(p, "a b A\n"), "with 6 bytes, not")],
)
def test_a_file_that_workers_see_otherwise(cluster, data, monkeypatch, change, message):
    shares = share_out(data, False, 3)
    monkeypatch.setattr("wapyti.training.distributed.share_out", lambda *_: shares)
    change(data)
    with pytest.raises(ClusterError, match=message):
        train(data, cluster.address)


def test_another_version_on_a_worker(cluster, data):
    worker = [min(cluster.client.nthreads())]
    cluster.client.run(exec, "import wapyti; wapyti.__version__ += '.old'", {}, workers=worker)
    try:
        with pytest.raises(ClusterError, match=rf"has wapyti {wapyti.__version__}\.old, but"):
            train(data, cluster.address)
    finally:
        cluster.client.run(exec, f"import wapyti; wapyti.__version__ = {wapyti.__version__!r}", {})


def test_another_python_on_a_worker(cluster, data):
    worker, fake = [min(cluster.client.nthreads())], "platform.python_version = lambda: '3.9.1'"
    cluster.client.run(exec, f"import platform; {fake}", {}, workers=worker)
    try:
        with pytest.raises(ClusterError, match=rf"{worker[0]} has Python 3.9, but this is Python"):
            train(data, cluster.address)
    finally:
        cluster.client.run(exec, "import importlib, platform; importlib.reload(platform)", {})


def test_a_scheduler_file_or_a_client_will_do(cluster, data):
    def paces(dask_scheduler):
        return [stream.interval for stream in dask_scheduler.stream_comms.values()]

    client, file, during = cluster.client, cluster.folder / "scheduler", []
    before, expected = client.run_on_scheduler(paces), train(data, cluster.address)
    for scheduler in (str(file), file, client):
        trained = train(data, scheduler, lambda _: during.extend(client.run_on_scheduler(paces)))
        assert np.array_equal(trained.model.weights.values, expected.model.weights.values)
        assert count_slots(scheduler) == 3
    assert set(during) == {connection.BATCH_SECONDS} and client.run_on_scheduler(paces) == before
    eventually(lambda: not any(client.processing().values()))


@pytest.mark.parametrize("content", [None, "", "[]", "{}"])
def test_a_wrong_scheduler_file(data, tmp_path, monkeypatch, content):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0)
    if content is not None:
        write(tmp_path / "file", content)
    with pytest.raises(ClusterError, match="file: cannot read the scheduler file"):
        train(data, str(tmp_path / "file"))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_adaptive_cluster_starts_a_worker_and_keeps_it(data, monkeypatch, caplog):
    monkeypatch.setattr(connection, "JOIN_SECONDS", 0.2)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **loopback) as manager:
        manager.adapt(minimum=0, maximum=2, interval="50ms", wait_count=2)
        trained = train(data, manager.scheduler_address, lambda _: time.sleep(0.4), maxiter=3)
        eventually(lambda: not manager.scheduler.workers)
    assert_alike(trained, train(data, maxiter=3))
    assert "lost" not in caplog.text


def test_the_estimate_respects_a_workers_memory_limit(cluster, data):
    def limit(size, dask_worker):
        dask_worker.periodic_callbacks["memory_monitor"].stop()  # or it would pause
        dask_worker.memory_manager.memory_limit = size

    cluster.client.run(limit, 125_000_000, workers=[max(cluster.client.nthreads())])
    try:
        with pytest.raises(ResourceError, match=r"on a worker, .* 0\.1 GB is available"):
            train(data, cluster.address)
    finally:
        cluster.client.run(limit, 0)


def test_a_cluster_without_workers(data, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with local_cluster(tmp_path, 1) as local:
        local.kill_worker()
        with pytest.raises(ClusterError, match="no running worker"):
            train(data, local.address)


@pytest.mark.parametrize("address", [free_address(), "", "nonsense://127.0.0.1:1"], ids=len)
def test_an_unreachable_address(data, monkeypatch, address):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with pytest.raises(ClusterError, match="cannot reach a Dask scheduler"):
        train(data, address)


def test_what_cannot_be_distributed_is_refused_before_connecting(data, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for source in ("-", tmp_path / "pipe", [[["a", "x", "A"]]]):
        with pytest.raises(ClusterError, match="file that every worker can see"):
            train(source, free_address())
    with pytest.raises(FileError, match="cannot read"):
        train(tmp_path / "absent", free_address())
    with pytest.raises(OptionError, match="not sgd-l1"):
        train(data, free_address(), algo="sgd-l1")


def test_dask_is_needed_only_for_a_cluster(data, tmp_path):
    script = "import sys; sys.modules.update(dask=None, distributed=None); import wapyti.__main__"
    patterns = write(tmp_path / "patterns", PATTERN_TEXT.decode())
    command = [sys.executable, "-c", script, "train", "-qi1", "-p", patterns, data, tmp_path / "m"]
    assert subprocess.run(command).returncode == 0
    refused = subprocess.run([*command, "--cluster", free_address()], capture_output=True)
    assert refused.stderr == b"wapyti: a cluster needs Dask: pip install 'dask[distributed]'\n"


def test_workers_free_their_parts(cluster, data):
    train(data, cluster.address, maxiter=1)
    deadline = time.monotonic() + 10
    while any(cluster.client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(cluster.client.has_what().values())


def test_a_map_keeps_the_order_and_gives_each_job_a_writable_copy(cluster):
    assert count_slots(cluster.address) == 3
    results = map_on_cluster(cluster.address, np.ndarray.__iadd__, np.zeros(100_000), range(8))
    assert [result[-1] for result in results] == list(range(8))


def test_a_map_reports_a_failure_in_one_line(cluster):
    with pytest.raises(ClusterError, match=r"a worker failed: .*zero"):
        list(map_on_cluster(cluster.address, divmod, 1, [1, 0]))


def test_cross_validation_gives_the_one_machine_table(cluster, data, tmp_path):
    patterns = write(tmp_path / "patterns", PATTERN_TEXT.decode())
    command = [*WAPYTI, "cv", "-q", "-k3", "-i5", "--grid", "rho1=0.2,1", "-p", patterns, data]
    alone, spread_out = (
        subprocess.run([*command, *more], capture_output=True, check=True)
        for more in ([], ["--cluster", cluster.address])
    )
    assert b"best" in alone.stdout
    assert (spread_out.stdout, spread_out.stderr) == (alone.stdout, b"")


@pytest.mark.parametrize("bits", [0, 7, 30, 40, 62])
def test_keys_arrive_as_they_were_sent(bits):
    keys = np.unique([0, 2**bits - 1, *np.random.default_rng(0).integers(2**bits, size=500)])
    for some in (keys, keys[-1:], keys[:0]):
        assert np.array_equal(pickle.loads(pickle.dumps(compressed(some))), some)
