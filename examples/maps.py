"""A map and its error bar, from 17,000 readings with gaps. Usage: maps.py [picture]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from kernridge import KernelRidge

# A field with detail on every scale, drawn from the spectrum of matern12 at a length scale of 50.
rng, side = np.random.default_rng(0), 150
waves = 2 * np.pi * np.fft.fftfreq(4 * side)
spectrum = (1 + 50**2 * (waves**2 + waves[:, None] ** 2)) ** -1.5
field = np.fft.fft2(np.sqrt(spectrum / spectrum.sum()) * rng.normal(size=spectrum.shape))
truth = 5 * (field.real + field.imag)[:side, :side]
# Clouds hide a quarter of it.
clouds = gaussian_filter(rng.normal(size=(side, side)), 5).ravel()
is_clear = clouds < np.quantile(clouds, 0.75)
cells = np.indices((side, side)).reshape(2, -1).T
readings = truth.ravel() + 0.5 * rng.normal(size=len(cells))

model = KernelRidge(0.01, kernel="matern12", length_scale=50, fit_intercept=True)
model.fit(cells[is_clear], readings[is_clear])
mean, std = model.predict(cells, return_std=True)
covered = np.mean((np.abs(mean - truth.ravel()) < 1.96 * std)[~is_clear])
print(f"{model.solver_} solver, {model.n_iter_} steps; {model.error_bars_} error bars")
print(f"Under the clouds, {covered:.0%} of the true values lie within the 95% band.")

shared = {"vmin": readings.min(), "vmax": readings.max()}
panels = {
    "readings": (np.where(is_clear, readings, np.nan), shared),
    "prediction": (mean, shared),
    "standard deviation": (std, {"cmap": "magma", "vmin": 0}),
}
figure, axes = plt.subplots(1, 3, figsize=(9, 4), layout="constrained")
for ax, (title, (values, style)) in zip(axes, panels.items(), strict=True):
    figure.colorbar(ax.imshow(values.reshape(side, side), **style), location="bottom")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "maps.png", dpi=100)
