"""Training options: their defaults, ranges and meanings, for the command line and Python alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from wapyti.algorithms import SOLVERS, Solver, readers
from wapyti.choices import TYPES, checked, listed
from wapyti.errors import OptionError, unknown

ALGORITHMS = tuple(SOLVERS)
TUNABLE = (  # what cross-validation may vary, since it leaves the features as they are
    *("algo", "maxiter", "rho1", "rho2", "objwin", "stopwin", "stopeps", "histsz", "eta0", "alpha"),
    *("kappa", "stpmin", "stpmax", "stpinc", "stpdec", "svm_c", "epsilon", "min_count"),
    *("pa_type", "pa_c", "variance", "gamma"),
)


def _option(default: Any, kind: type, text: str, letter: str = "", within: str = "") -> Any:
    """`within` is an interval such as "(0, 1]"."""
    about = {"kind": kind, "help": text, "letter": letter, "within": within}
    return field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command line's long option of that name."""

    me: bool = _option(False, bool, "Pure maxent mode: each line is a sequence.")
    type: str | None = _option(None, str, "crf (the default), memm, maxent, or list.", "T")
    algo: str = _option("l-bfgs", str, f"{', '.join(ALGORITHMS)}, or list.", "a")
    compact: bool = _option(False, bool, "Drop observations that have no weight.", "c")
    nthread: int | None = _option(None, int, "Threads; all cores by default.", "t", "[1, 4096]")
    jobsize: int = _option(64, int, "No effect: work is balanced by itself.", "j", "[1, inf)")
    sparse: bool = _option(False, bool, "No effect: sparsity is always used.", "s")
    maxiter: int = _option(0, int, "Most iterations; 0 for no limit.", "i", "[0, inf)")
    rho1: float = _option(0.5, float, "L1 penalty.", "1", "[0, 1e30]")
    rho2: float = _option(0.0001, float, "L2 penalty.", "2", "[0, 1e30]")
    objwin: int = _option(5, int, "Window of the objective rule; 0 for none.", "o", "[0, inf)")
    stopwin: int = _option(5, int, "Window of the error rule; 0 for none.", "w", "[0, inf)")
    stopeps: float = _option(0.02, float, "Least change over those windows.", "e", "[0, inf)")
    clip: bool = _option(False, bool, "l-bfgs: keep zero weights at zero.")
    histsz: int = _option(5, int, "l-bfgs: steps remembered.", within="[1, 1000]")
    maxls: int = _option(40, int, "l-bfgs: most tries in a line search.", within="[1, inf)")
    gradeps: float = _option(1e-5, float, "l-bfgs: gradient to stop at, by |w|.", within="[0, inf)")
    eta0: float = _option(0.8, float, "sgd-l1: first learning rate.", within="(0, 1e6]")
    alpha: float = _option(0.85, float, "sgd-l1: the rate's decay per epoch.", within="(0, 1]")
    kappa: float = _option(1.5, float, "bcd: damping of the steps.", within="(0, 1e6]")
    stpmin: float = _option(1e-8, float, "rprop: smallest step.", within="[0, 1e6]")
    stpmax: float = _option(50.0, float, "rprop: largest step.", within="(0, 1e6]")
    stpinc: float = _option(1.2, float, "rprop: growth of a step.", within="(1, 1e6]")
    stpdec: float = _option(0.5, float, "rprop: shrinking of a step.", within="(0, 1)")
    cutoff: bool = _option(False, bool, "rprop: cut weights off instead of projecting.")
    svm_c: float = _option(100.0, float, "svm: weight of the mean loss.", within="(0, 1e12]")
    epsilon: float = _option(0.1, float, "svm: duality gap to stop at.", within="(0, inf)")
    pa_type: int = _option(1, int, "pa: 0 has no slack, 1 is PA-I, 2 is PA-II.", within="[0, 2]")
    pa_c: float = _option(1.0, float, "pa: aggressiveness.", within="(0, 1e12]")
    unit_margin: bool = _option(False, bool, "pa: a margin of 1, however many labels are wrong.")
    variance: float = _option(1.0, float, "arow: each weight's first variance.", within="(0, 1e12]")
    gamma: float = _option(1.0, float, "arow: the cost of changing weights.", within="(0, 1e12]")
    no_average: bool = _option(False, bool, "ap, pa: the last weights, not their mean.")
    stoploss: float = _option(0.0, float, "ap, pa, arow: mean loss to stop at.", within="[0, inf)")
    partial: str | None = _option(None, str, "The label that stands for an unknown one.")
    min_count: int = _option(1, int, "Drop observations seen less often.", within="[1, inf)")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not None or option.default is not None:
                kind, within = option.metadata["kind"], option.metadata["within"]
                object.__setattr__(self, option.name, checked(option.name, value, kind, within))
        for name, value, known in (("type", self.type, TYPES), ("algo", self.algo, ALGORITHMS)):
            if value is not None and value not in known:
                raise unknown(name, value, known)
        if self.stpmin > self.stpmax:
            raise OptionError("stpmin must not exceed stpmax")
        for name in ("me", "clip", "partial"):
            self._refuse_if_unread(name, getattr(self, name) not in (None, False))

    @property
    def solver(self) -> Solver:
        return SOLVERS[self.algo]

    def reads(self, name: str) -> bool:
        """Whether the option can make a difference."""
        if name == "stopeps":
            return any(self.reads(rule) and getattr(self, rule) for rule in ("stopwin", "objwin"))
        return self.algo in readers(name)

    def check_model(self, kind: str, by_line: bool) -> None:
        """Refuse what a model of this type, perhaps a loaded one, cannot be trained with."""
        self._refuse_if_unread("me", by_line)
        if kind not in self.solver.types:
            raise OptionError(
                f"{self.algo} cannot train a {kind}, only {listed(self.solver.types)}"
            )
        if kind == "memm" and self.partial is not None:
            raise OptionError("a memm cannot be trained with partial labels")

    def _refuse_if_unread(self, name: str, given: bool) -> None:
        if given and name not in self.solver.options:
            raise OptionError(f"{name} works with {listed(readers(name))}, not {self.algo}")


def unread(given: Mapping[str, Any], settings: Sequence[Options]) -> dict[str, str]:
    """Why, for each given option that no setting reads. To turn one off is no mistake."""
    algos = listed([*dict.fromkeys(options.algo for options in settings)])
    return {
        name: "no stopping window is in use"
        if name == "stopeps"
        else f"it is for {listed(readers(name))}, not {algos}"
        for name, value in given.items()
        if value and not any(options.reads(name) for options in settings)
    }


def make_options(given: dict[str, Any]) -> Options:
    known = [option.name for option in fields(Options)]
    for name in given.keys() - known:
        raise unknown("option", name, known)
    return Options(**given)
