"""The tube of a support vector machine, and the rows that it keeps. Usage: svr.py [picture]"""

import sys

import numpy as np

from kernridge import SVR
from kernridge.plot import plot_fit

rng = np.random.default_rng(0)
x = rng.uniform(-8, 8, (300, 1))
y = np.sinc(x[:, 0] / 2) + 0.06 * rng.normal(size=len(x))
model = SVR(length_scale=1.5, C=3, epsilon=0.1).fit(x, y)

ax = plot_fit(model, x, y)
along, curve = ax.lines[0].get_data()
ax.fill_between(
    along, curve - model.epsilon, curve + model.epsilon, alpha=0.2, lw=0, label="± epsilon"
)
kept = model.support_
ax.scatter(x[kept], y[kept], facecolor="none", edgecolor="C3", label=f"{len(kept)} support vectors")
ax.legend()
ax.figure.set_size_inches(7, 3.8)
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "svr.png", dpi=110)
