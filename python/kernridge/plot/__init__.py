"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs."""

from ._calibration import plot_calibration
from ._fit import plot_fit
from ._map import plot_map
from ._validation import plot_validation

__all__ = ["plot_calibration", "plot_fit", "plot_map", "plot_validation"]
