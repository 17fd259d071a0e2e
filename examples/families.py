"""Counts and readings with wild values, beside a Gaussian fit. Usage: families.py [picture]"""

import sys

import numpy as np
from matplotlib import pyplot

from kernridge import KernelRidgeCV
from kernridge.plot import plot_fit

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, (150, 1)), axis=0)
counts = rng.poisson(np.exp(2.5 * np.sin(0.8 * x[:, 0])))
readings = np.sin(x[:, 0]) + 0.15 * rng.normal(size=150) + 6 * (np.arange(150) % 30 == 7)

figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
panels = ("counts: Poisson", counts, "poisson"), ("wild values: Student-t", readings, "auto")
for ax, (title, y, family) in zip(axes, panels, strict=True):
    plot_fit(KernelRidgeCV(family=family).fit(x, y), x, y, ax=ax)
    plain = KernelRidgeCV(family="gaussian").fit(x, y).best_estimator_
    ax.plot(x, plain.predict(x), color="C1", lw=1.2, label="Gaussian fit", zorder=5)
    lower, upper = plain.predict_interval(x)
    ax.plot(x, lower, "C1:", label="its 95%")
    ax.plot(x, upper, "C1:")
    ax.set(title=title, ylim=(1.2 * lower.min(), 1.55 * y.max()))
    ax.legend(loc="upper center", ncols=3, fontsize="small")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "families.png", dpi=110)
