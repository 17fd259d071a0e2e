"""A dose's effect in a field whose fertility varies. Usage: effects.py [picture]"""

import sys

import numpy as np
from matplotlib import pyplot

from kernridge import KernelRidgeCV
from kernridge.kernels import Matern
from kernridge.plot import plot_fit

rng = np.random.default_rng(0)
place = rng.uniform(0, 100, 120)
dose = place / 50 + rng.uniform(0, 2, 120)
crop = 20 + 0.5 * dose + np.sin(place / 9) + place / 40 + 0.4 * rng.normal(size=120)
X = np.column_stack([place, dose])

kernel = Matern(20.0, nu=2.5, columns=[0])
model = KernelRidgeCV(kernel=kernel, fixed_effects=[1], criterion="likelihood").fit(X, crop)
figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
titles = "the field", "the dose: {:.2f} ± {:.2f} for each unit".format(*model.effects_["x1"])
for term, (ax, name) in enumerate(zip(axes, ("place", "dose"), strict=True)):
    plot_fit(model, X, crop, term=term, ax=ax)
    ax.set(title=titles[term], xlabel=name, ylabel="change in the crop")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "effects.png", dpi=110)
