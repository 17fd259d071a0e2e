"""Places on the globe as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import cosdg, sindg

from .._runtime.types import Floats
from ._derived import Derived, Joint

# The Earth's mean radius in km, as the IUGG defines it.
RADIUS = 6371.0088


@dataclass(frozen=True, repr=False)
class Sphere(Joint):
    """A longitude and a latitude in degrees, as a place on the Earth.

    Distances are in km, along the straight line through the Earth, so there is no seam at the date
    line or the poles. Among a kernel's `columns` it counts as one, and has one length scale.

    Parameters
    ----------
    column
        The longitude's column. Any range will do, such as −180 to 180 or 0 to 360.
    latitude
        The latitude's column, from −90 to 90.

    Examples
    --------
    >>> from kernridge.kernels import Matern, Sphere
    >>> Matern(500.0, nu=0.5, columns=[Sphere(0, 1)])([[179.0, 0.0]], [[-179.0, 0.0]]).round(3)
    array([[0.641]])
    """

    latitude: Any
    _inputs = ("column", "latitude")

    @property
    def parts(self) -> tuple[Any, ...]:
        return tuple(Axis(self.column, self.latitude, axis) for axis in range(3))


@dataclass(frozen=True, repr=False)
class Axis(Derived):
    """One of a place's three coordinates, in km from the Earth's centre. The last points north."""

    latitude: Any
    axis: int
    _inputs = ("column", "latitude")

    def values(self, x: Floats, latitude: Floats) -> Floats:  # type: ignore[override]
        if (outside := np.abs(latitude) > 90).any():
            raise ValueError(
                f"Sphere takes latitudes from -90 to 90, but X has {latitude[outside][0]:g}. List "
                "the longitude's column first and the latitude's second, both in degrees."
            )
        return self._at(x, latitude)

    def _at(self, longitude: Floats, latitude: Floats) -> Floats:
        if self.axis == 2:
            return np.asarray(RADIUS * sindg(latitude))
        return np.asarray(RADIUS * cosdg(latitude) * (cosdg, sindg)[self.axis](longitude))

    def partials(self, *inputs: Floats) -> tuple[Floats | float, ...]:
        """The slope of a sine or cosine is its value a quarter turn on."""
        longitude, latitude = inputs
        east = 0.0 if self.axis == 2 else np.radians(self._at(longitude + 90, latitude))
        return east, np.radians(self._at(longitude, latitude + 90))
