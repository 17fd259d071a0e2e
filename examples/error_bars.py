"""A fit as a sum of bumps, and a band that widens in a gap. Usage: error_bars.py [picture]"""

import sys

import numpy as np

from kernridge import KernelRidge
from kernridge.plot import plot_fit

rng = np.random.default_rng(0)
x = np.concatenate([rng.uniform(0, 4, 18), rng.uniform(7, 10, 12)])[:, None]
y = np.sin(x[:, 0]) + 0.1 * rng.normal(size=len(x))
model = KernelRidge(0.05, kernel="rbf", length_scale=1, fit_intercept=True).fit(x, y)
ax = plot_fit(model, x, y, bumps=True)
ax.figure.set_size_inches(7, 3.8)
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "error_bars.png", dpi=110)
