"""What was observed: the distribution of y about the fitted function.

Pass one as `family=`, or its name. A parameter that is None is tuned, and `family_` holds the
result.
"""

from ._amounts import BoxCox, Gamma
from ._base import Family
from ._counts import NegativeBinomial, Poisson
from ._readings import Gaussian, StudentT

__all__ = ["BoxCox", "Family", "Gamma", "Gaussian", "NegativeBinomial", "Poisson", "StudentT"]
