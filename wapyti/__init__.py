"""Fast sequence labelling: Wapiti's CRFs, and dlib's sequence labeler and segmenter."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from wapyti.errors import (
    ClusterError,
    DataError,
    FileError,
    ModelError,
    OptionError,
    PatternError,
    ResourceError,
    WapytiError,
)

if TYPE_CHECKING:
    from wapyti.api.arrays import best_path, log_partition, marginals, nbest_paths
    from wapyti.api.functions import cross_validate, load, train
    from wapyti.api.inspection import audit, explain, info
    from wapyti.api.model import Model
    from wapyti.estimators.crf import CRF as CRF  # not in __all__: it needs an extra
    from wapyti.estimators.labeler import SequenceLabeler
    from wapyti.estimators.segmenter import SequenceSegmenter
    from wapyti.evaluation.comparison import compare, compare_files
    from wapyti.evaluation.scoring import evaluate, evaluate_file
    from wapyti.plots import plot_training

__version__ = "0.2.0"
__all__ = [
    "ClusterError",
    "DataError",
    "FileError",
    "Model",
    "ModelError",
    "OptionError",
    "PatternError",
    "ResourceError",
    "SequenceLabeler",
    "SequenceSegmenter",
    "WapytiError",
    "audit",
    "best_path",
    "compare",
    "compare_files",
    "cross_validate",
    "evaluate",
    "evaluate_file",
    "explain",
    "info",
    "load",
    "log_partition",
    "marginals",
    "nbest_paths",
    "plot_training",
    "train",
]

# Imported on first use, so that `wapyti --help` does not wait for numba.
_HOMES = {
    "CRF": "estimators.crf",
    "Model": "api.model",
    "SequenceLabeler": "estimators.labeler",
    "SequenceSegmenter": "estimators.segmenter",
    "best_path": "api.arrays",
    "audit": "api.inspection",
    "compare": "evaluation.comparison",
    "compare_files": "evaluation.comparison",
    "cross_validate": "api.functions",
    "evaluate": "evaluation.scoring",
    "evaluate_file": "evaluation.scoring",
    "explain": "api.inspection",
    "info": "api.inspection",
    "load": "api.functions",
    "log_partition": "api.arrays",
    "marginals": "api.arrays",
    "nbest_paths": "api.arrays",
    "plot_training": "plots",
    "train": "api.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wapyti' has no attribute {name!r}")
    return getattr(import_module(f"wapyti.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "CRF"] if find_spec("sklearn") else __all__  # help() looks each one up
