"""The five likelihoods by name, and their options."""

from dataclasses import dataclass
from math import inf
from numbers import Real

from numpy.typing import ArrayLike

from btscore.bayes.inputs import distribution
from btscore.errors import InputError, unknown, whole_number

MODELS = ("gaussian", "joint", "kde", "discrete", "student")


@dataclass(frozen=True)
class Settings:
    """Checked parameters of `BayesClassifier`, usable without importing scikit-learn."""

    likelihood: str = "gaussian"
    priors: str | ArrayLike | None = None
    var_smoothing: float = 1e-9
    shrinkage: float = 0.1
    bandwidth: float = 1.0
    bins: int | None = 5
    alpha: float = 1.0

    def __post_init__(self) -> None:
        if self.likelihood not in MODELS:
            raise unknown("likelihood", self.likelihood, MODELS)
        if isinstance(self.priors, str):
            if self.priors != "uniform":
                raise InputError(
                    f"priors must be None, 'uniform' or one number per class, got {self.priors!r}."
                )
        elif self.priors is not None:
            distribution("priors", self.priors)
        for name in ("var_smoothing", "bandwidth", "alpha"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < inf):
                raise InputError(f"{name} must be a number above 0, got {value!r}.")
        if not (isinstance(self.shrinkage, Real) and 0 <= self.shrinkage <= 1):
            raise InputError(f"shrinkage must be a number from 0 to 1, got {self.shrinkage!r}.")
        if self.bins is not None:
            whole_number("bins", self.bins, 2)

    @property
    def is_naive(self) -> bool:
        """Whether the features are taken as independent within a class."""
        return self.likelihood != "joint"
