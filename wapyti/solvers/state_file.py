"""Saving and restoring a solver's state: a NumPy .npz archive that holds no pickle.

It names its labels and observations, so it still fits a model that was compacted or has grown.
"""

import io
import json
import zipfile
from importlib import import_module
from typing import BinaryIO

import numpy as np

from wapyti.algorithms import SOLVERS
from wapyti.compiled.jit import Array
from wapyti.compiled.simd import aligned, padded
from wapyti.errors import ModelError
from wapyti.features.encoder import kinds_of
from wapyti.features.strings import SLACK, Strings, to_text
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import pack, unpack
from wapyti.model.parameters import Parameters
from wapyti.solvers.state import State

FORMAT = "wapyti state 1"


def _family(algo: str) -> str:
    return algo.rstrip("+-")


def write_state(state: State, algo: str, model: Parameters, file: BinaryIO) -> None:
    owners, previous, label = unpack(state.keys)
    used, owners = np.unique(owners, return_inverse=True)
    names = {
        "labels": model.labels.packed(),
        "observations": model.observations.take(used).packed(),
    }
    arrays = {
        "about": np.array(json.dumps({"format": FORMAT, "algo": _family(algo), **state.facts})),
        "keys": pack(owners, previous, label),
        "rows": state.rows[:, : len(state.keys)],
        **{name: strings.text[:-SLACK] for name, strings in names.items()},
        **{f"{name}_ends": strings.ends for name, strings in names.items()},
    }
    np.savez(file, allow_pickle=False, **arrays)


def parse_state(data: bytes, name: str, algo: str, model: Parameters) -> State:
    """The state, less what it holds about labels and observations that the model lacks."""
    try:
        arrays = _arrays(data)
        facts = json.loads(str(arrays["about"]))
        if facts.pop("format") != FORMAT:
            raise ValueError
        if (saved := facts.pop("algo")) != _family(algo):
            raise ModelError(f"{name}: this state was saved by {saved!s:.20}, not {algo}")
        return _restore(arrays, facts, algo, model)
    except ModelError:
        raise
    except Exception as error:  # zipfile, json and numpy have many ways to refuse
        cause = "it is damaged, or was not saved by wapyti's --sstate (Wapiti's states differ)"
        raise ModelError(f"{name}: not a solver state: {cause}") from error


def _arrays(data: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        if any(item.compress_type != zipfile.ZIP_STORED for item in archive.zip.infolist()):
            raise ValueError
        return dict(archive)


def _ids(arrays: dict[str, Array], name: str, known: Strings) -> Array:
    text, edges = arrays[name].tobytes(), np.append(0, arrays[f"{name}_ends"]).astype(np.int64)
    if (edges[1:] < edges[:-1]).any() or edges[-1] > len(text):
        raise ValueError
    return Vocabulary.of(known).find(to_text(text), edges[:-1], edges[1:]).astype(np.int64)


def _restore(arrays: dict[str, Array], facts: dict, algo: str, model: Parameters) -> State:
    rows, keys = arrays["rows"].astype(np.float32), arrays["keys"].astype(np.int64).ravel()
    sound = import_module(f"wapyti.solvers.{SOLVERS[algo].module}").check_state(facts, len(rows))
    if not (sound and rows.shape[1:] == keys.shape and np.isfinite(rows).all()):
        raise ValueError
    facts["history"] = [[float(objective), float(error)] for objective, error in facts["history"]]
    labels = _ids(arrays, "labels", model.labels)
    owners, previous, label = unpack(keys)
    is_pair = previous >= 0
    owners = _ids(arrays, "observations", model.observations)[owners]
    previous, label = np.where(is_pair, labels[previous], -1), labels[label]
    fits = (owners >= 0) & (label >= 0) & ((previous >= 0) == is_pair)
    fits[fits] = kinds_of(model.observations)[owners[fits]] & (1 + is_pair[fits]) > 0
    state = State()
    state.keys, kept = np.unique(pack(owners, previous, label)[fits], return_index=True)
    state.rows = aligned(len(rows), padded(len(kept)), np.float32, np.zeros)
    state.rows[:, : len(kept)] = rows[:, np.flatnonzero(fits)[kept]]
    state.facts = facts
    return state
