"""Models and pattern files on disk."""

from wapyti.features.patterns import Patterns, read_patterns
from wapyti.files import Path, name_of, open_output, read_bytes
from wapyti.model.formats.wapiti_reader import parse_model
from wapyti.model.formats.wapiti_writer import write_model
from wapyti.model.parameters import Parameters


def load_patterns(path: Path) -> Patterns:
    return read_patterns(read_bytes(path), name_of(path))


def load_model(path: Path, me: bool = False) -> Parameters:
    return parse_model(read_bytes(path), name_of(path), me)


def save_model(model: Parameters, path: Path) -> None:
    with open_output(path) as file:
        write_model(model, file)
