"""What a CRF shows of its model, each worked out once."""

import os
import pathlib
import tempfile
import weakref
from typing import Any, NamedTuple

from wapyti.api.model import Model
from wapyti.api.tagger import PairWeights, Tagger, split_weights
from wapyti.features.strings import to_str
from wapyti.files import Path
from wapyti.lazy import cached_property
from wapyti.model.formats.crfsuite import crfsuite_bytes


class ModelFile(NamedTuple):
    name: Path | None


def _changing(method: Any) -> Any:
    def call(self: "_Lent", *args: Any, **keywords: Any) -> Any:
        self.changed = True
        return method(self, *args, **keywords)

    return call


class _Lent(dict):
    """Too large to copy at each access. A caller who changes it keeps it, and we make another."""

    changed = False
    __setitem__, __delitem__ = _changing(dict.__setitem__), _changing(dict.__delitem__)
    __ior__, update, setdefault = map(_changing, (dict.__ior__, dict.update, dict.setdefault))
    clear, pop, popitem = map(_changing, (dict.clear, dict.pop, dict.popitem))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Views:
    def __init__(self, model: Model) -> None:
        self.model, self._file = model, ModelFile(None)
        self._lent: tuple[_Lent, _Lent] | None = None

    @property
    def weights(self) -> tuple[PairWeights, PairWeights]:
        if self._lent is None or any(table.changed for table in self._lent):
            states, transitions = split_weights(self.model)
            self._lent = _Lent(states), _Lent(transitions)
        return self._lent

    @cached_property
    def attributes(self) -> list[str]:
        names = self.model.parameters.compacted().observations.tolist()
        return [to_str(name[1:]) for name in names if name != b"b"]

    @cached_property
    def size(self) -> int:
        return len(crfsuite_bytes(self.model.parameters))

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger(self.model)

    def file(self, keep: bool) -> ModelFile:
        """A temporary file, which goes when this does unless it is to be kept."""
        if self._file.name is None:
            descriptor, name = tempfile.mkstemp(".crfsuite", "model")
            with os.fdopen(descriptor, "wb") as file:
                file.write(crfsuite_bytes(self.model.parameters))
            if not keep:
                weakref.finalize(self, pathlib.Path(name).unlink, missing_ok=True)
            self._file = ModelFile(name)
        return self._file
