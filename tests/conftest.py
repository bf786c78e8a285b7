import tempfile
from pathlib import Path

import pytest
from commands import PATTERNS, TRAIN, call
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir

# The first example may compile a kernel, so nothing is timed.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
_HYPOTHESIS_HOME = tempfile.TemporaryDirectory()  # or it leaves a folder in the checkout
set_hypothesis_home_dir(_HYPOTHESIS_HOME.name)


@pytest.fixture
def put(tmp_path):
    """Writes a file, and gives its path."""

    def write(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def small_model(tmp_path_factory) -> Path:
    """A CRF trained on commands.TRAIN."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "patterns").write_bytes(PATTERNS)
    call("train", "-1", 0.05, "-p", folder / "patterns", "-", folder / "model", stdin=TRAIN)
    return folder / "model"
