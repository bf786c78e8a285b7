"""CRFsuite's algorithms and parameters, by sklearn-crfsuite's names, turned into ours."""

import warnings
from dataclasses import fields
from typing import Any, NamedTuple

from wapyti.algorithms import ONLINE_ITERATIONS, SOLVERS
from wapyti.choices import checked, listed
from wapyti.errors import OptionError, unknown
from wapyti.options import Options

NO_LIMIT = (1 << 31) - 1  # CRFsuite's spelling
LINE_SEARCHES = "MoreThuente", "Backtracking", "StrongBacktracking"
FEATURES = {"min_freq": 0.0, "all_possible_states": False, "all_possible_transitions": False}
_ONLINE = {"max_iterations": ONLINE_ITERATIONS, "epsilon": 0.0}
_CRFSUITE: dict[str, dict[str, Any]] = {
    "lbfgs": {
        **{"c1": 0.0, "c2": 1.0, "max_iterations": NO_LIMIT, "num_memories": 6, "epsilon": 1e-5},
        **{"period": 10, "delta": 1e-5, "linesearch": LINE_SEARCHES[0], "max_linesearch": 20},
    },
    "l2sgd": {
        **{"c2": 1.0, "max_iterations": 1000, "period": 10, "delta": 1e-6},
        **{"calibration_eta": 0.1, "calibration_rate": 2.0, "calibration_samples": 1000.0},
        **{"calibration_candidates": 10, "calibration_max_trials": 20},
    },
    "ap": _ONLINE,
    "pa": {"pa_type": 1, "c": 1.0, "error_sensitive": True, "averaging": True, **_ONLINE},
    "arow": {"variance": 1.0, "gamma": 1.0, **_ONLINE},
}
CRFSUITE_ALGORITHMS = tuple(_CRFSUITE)
PARAMETERS = {  # all of them, with CRFsuite's own names
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
    **{name: name.replace("ion_", "ion.") for own in _CRFSUITE.values() for name in own},
    **{"pa_type": "type", "C": "C"},
}

# The options that a parameter may stand for. A solver reads at most one of each.
_OPTIONS = {
    "c1": ["rho1"],
    "c2": ["rho2"],
    "C": ["svm_c"],
    "c": ["pa_c"],
    "num_memories": ["histsz"],
    "max_linesearch": ["maxls"],
    "period": ["objwin"],
    "delta": ["stopeps"],
    "epsilon": ["gradeps", "stoploss", "epsilon"],
    "pa_type": ["pa_type"],
    "error_sensitive": ["unit_margin"],
    "averaging": ["no_average"],
    "variance": ["variance"],
    "gamma": ["gamma"],
}
_WITHOUT = {  # what an algorithm that lacks the parameter does, so to ask for it is no mistake
    **{"c1": 0, "c2": 0, "min_freq": 0},
    **{"all_possible_states": True, "all_possible_transitions": True},
}
_CONVERSIONS = {
    "c2": lambda c2: 2 * c2,
    "period": lambda period: period and period + 1,
    "max_iterations": lambda n: n % NO_LIMIT,
    "error_sensitive": lambda on: not on,
    "averaging": lambda on: not on,
}


class Recipe(NamedTuple):
    options: Options
    min_freq: float
    all_states: bool
    all_transitions: bool


def solver_of(algorithm: str) -> str:
    """l2sgd's objective is L-BFGS's with c1 = 0, which finds its optimum sooner."""
    if algorithm not in (known := list(dict.fromkeys([*_CRFSUITE, *SOLVERS]))):
        raise unknown("algorithm", algorithm, known)
    return "l-bfgs" if algorithm in ("lbfgs", "l2sgd") else algorithm


def defaults(algorithm: str) -> dict[str, Any]:
    """The parameters that an algorithm takes, in CRFsuite's order."""
    solver = SOLVERS[solver_of(algorithm)]
    if own := _CRFSUITE.get("lbfgs" if algorithm == "l-bfgs" else algorithm):
        return FEATURES | own
    values = {"c1": 0.0, "c2": 1.0, "C": Options.svm_c, "epsilon": Options.epsilon}
    own = {name: x for name, x in values.items() if {*_OPTIONS[name]} & {*solver.options}}
    return (FEATURES if solver.restricts else {}) | own | {"max_iterations": 0}


def make_recipe(algorithm: str, given: dict[str, Any], n_threads: int | None = None) -> Recipe:
    """Refuses a parameter that the algorithm does not take."""
    algo, usual = solver_of(algorithm), defaults(algorithm)
    for name in sorted(given.keys() - usual.keys()):
        if given[name] != _WITHOUT.get(name):
            takers = [other for other in {**_CRFSUITE, **SOLVERS} if name in defaults(other)]
            raise OptionError(f"{name} works with {listed(takers)}, not {algorithm}")
    values = {name: given.get(name, value) for name, value in usual.items()}
    about = {option.name: option.metadata for option in fields(Options)}
    if values.get("linesearch", LINE_SEARCHES[0]) not in LINE_SEARCHES:
        raise OptionError(f"linesearch must be one of {', '.join(LINE_SEARCHES)}")
    reads, chosen = (*SOLVERS[algo].options, "stopeps"), dict[str, Any]()
    if algo in ("l-bfgs", *_CRFSUITE):  # the other solvers keep the command line's rule
        chosen = {"stopwin": 0} | ({"rho1": 0} if algorithm == "l2sgd" else {})
    for name, value in values.items():
        options = [option for option in _OPTIONS.get(name, ()) if option in reads]
        for option in ["maxiter"] if name == "max_iterations" else options:
            value = checked(name, value, about[option]["kind"], about[option]["within"])
            chosen[option] = _CONVERSIONS.get(name, lambda same: same)(value)
        if name.startswith(("linesearch", "calibration")) and value != usual[name]:
            cause = "wapyti takes its own steps to the same optimum"
            warnings.warn(f"{name} has no effect: {cause}", stacklevel=3)
    every = [checked(name, values.get(name, True), bool) for name in list(FEATURES)[1:]]
    least = checked("min_freq", values.get("min_freq", 0.0), float)
    return Recipe(Options(algo=algo, nthread=n_threads, **chosen), least, *every)
