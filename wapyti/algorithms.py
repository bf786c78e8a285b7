"""The table of training algorithms. Adding one is a file in `solvers/` and a row here."""

from typing import NamedTuple

from wapyti.choices import TYPES

ONLINE_ITERATIONS = 100  # of ap, pa and arow, unless maxiter is given


class Solver(NamedTuple):
    module: str  # of `wapyti.solvers`; its `solve` runs the algorithm
    options: tuple[str, ...]  # that it reads. An option in no row is read by all
    types: tuple[str, ...] = TYPES
    dense_bytes: int = 0  # per feature, if it holds them all and not just the free ones
    resumes: bool = False  # from a saved state, which its module's `check_state` vets
    remote: bool = False  # it needs only an Objective, which may be a cluster's
    restricts: bool = False  # it takes a Restricted objective
    warm: bool = False  # a start near the optimum saves it iterations

    @property
    def likelihood(self) -> bool:
        """Whether it minimises the penalised likelihood."""
        return "rho1" in self.options


_LIKELIHOOD = ("partial", "rho1", "stopwin")
_RPROP = ("me", *_LIKELIHOOD, "rho2", "stpmin", "stpmax", "stpinc", "stpdec", "cutoff")


def _online(*own: str) -> Solver:
    options = ("me", "stopwin", "stoploss", *own)
    return Solver("online", options, ("maxent", "crf"), dense_bytes=8, restricts=True)


SOLVERS = {
    "l-bfgs": Solver(
        "lbfgs",
        ("me", *_LIKELIHOOD, "rho2", "objwin", "clip", "histsz", "maxls", "gradeps"),
        resumes=True,
        remote=True,
        restricts=True,
        warm=True,
    ),
    "sgd-l1": Solver("sgd", ("me", *_LIKELIHOOD, "eta0", "alpha"), dense_bytes=9),
    "bcd": Solver("bcd", (*_LIKELIHOOD, "rho2", "kappa"), ("crf",), dense_bytes=5, warm=True),
    "rprop": Solver("rprop", _RPROP, resumes=True, remote=True, restricts=True),
    "rprop+": Solver("rprop", _RPROP, resumes=True, remote=True, restricts=True),
    "rprop-": Solver("rprop", _RPROP, resumes=True, remote=True, restricts=True),
    "svm": Solver("svm", ("me", "svm_c", "epsilon"), ("maxent", "crf"), dense_bytes=32),
    "ap": _online("no_average"),
    "pa": _online("pa_type", "pa_c", "unit_margin", "no_average"),
    "arow": _online("variance", "gamma"),
}


def readers(option: str) -> list[str]:
    """The algorithms that read an option."""
    return [name for name, solver in SOLVERS.items() if option in solver.options] or [*SOLVERS]
