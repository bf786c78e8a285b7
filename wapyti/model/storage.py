"""Models and pattern files on disk. Other tools' formats are imported only when they are met."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wapyti.features.patterns import Patterns, read_patterns
from wapyti.files import Path, name_of, open_input, open_output, read_bytes
from wapyti.kinds import CRFPP_BINARY, CRFPP_TEXT, CRFSUITE
from wapyti.lattice.weights import Weights, joined
from wapyti.model.formats.wapiti_reader import parse_model, read_model, read_window
from wapyti.model.formats.wapiti_writer import write_model
from wapyti.model.parameters import Parameters


def load_patterns(path: Path) -> Patterns:
    return read_patterns(read_bytes(path), name_of(path))


def load_model(path: Path, me: bool = False) -> Parameters:
    with open_model(path, me) as (model, pieces):
        return model._replace(weights=joined(pieces)) if pieces else model


@contextmanager
def open_model(path: Path, me: bool) -> Iterator[tuple[Parameters, Iterator[Weights] | None]]:
    """A whole model; or, of a large one, all but its weights, and those as they are read."""
    raw: Any
    with open_input(path) as raw, io.BufferedReader(raw) as file:
        data, rest = read_window(file)
        if rest and not data.startswith((CRFSUITE, CRFPP_BINARY, *CRFPP_TEXT)):
            yield read_model(data, rest, name_of(path), me)
        else:
            yield parse_any(data + rest.read() if rest else data, name_of(path), me), None


def parse_any(data: bytes, name: str, me: bool = False) -> Parameters:
    """A model of ours, Wapiti's, CRFsuite's or CRF++'s, told by its content."""
    if data.startswith(CRFSUITE):
        from wapyti.model.formats.crfsuite import parse_crfsuite

        return parse_crfsuite(data, name)
    if data.startswith((CRFPP_BINARY, *CRFPP_TEXT)):
        from wapyti.model.formats.crfpp import parse_binary, parse_text

        return (parse_binary if data.startswith(CRFPP_BINARY) else parse_text)(data, name)
    return parse_model(data, name, me)


def is_for_crfsuite(path: Path) -> bool:
    return os.fspath(path).lower().removesuffix(".gz").endswith(".crfsuite")


def check_savable(model: Parameters, path: Path) -> None:
    """Refuse what the format that `path` names cannot hold. An untrained model tells most."""
    if is_for_crfsuite(path):
        from wapyti.model.formats.crfsuite import check_exact

        check_exact(model, os.fspath(path))


def save_model(model: Parameters, path: Path) -> None:
    """In CRFsuite's format if the name ends in .crfsuite, and else in Wapiti's."""
    check_savable(model, path)
    if is_for_crfsuite(path):
        from wapyti.model.formats.crfsuite import save_crfsuite

        save_crfsuite(model, path)
    else:
        with open_output(path) as file:
            write_model(model, file)
