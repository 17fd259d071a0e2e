"""A costly measurement, filled in from a cheap one. Usage: outputs.py [picture]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from kernridge import KernelRidgeCV
from kernridge.plot import plot_fit


def moisture(km):
    return 25 + 6 * np.sin(km) + 3 * np.sin(2.3 * km)


# Resistivity falls as the soil gets wetter. It is read everywhere, and cores only up to 6 km.
rng = np.random.default_rng(0)
X = pd.DataFrame({"km": np.linspace(0, 12, 72)})
Y = pd.DataFrame({"moisture": moisture(X.km), "resistivity": 900 - 20 * moisture(X.km)})
Y += rng.normal(0, [0.7, 25], Y.shape)
Y.loc[(X.km > 6) | (X.index % 2 == 1), "moisture"] = np.nan

apart = KernelRidgeCV(outputs="independent").fit(X, Y)
together = KernelRidgeCV().fit(X, Y)
print(together.summary())

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
plot_fit(together, X, Y, target="resistivity", ax=axes[0]).set_title("the cheap output")
axes[2].sharey(axes[1])
for ax, model, title in (axes[1], apart, "by itself"), (axes[2], together, "with both"):
    ax.plot(X.km, moisture(X.km), "C3--", label="truth")
    plot_fit(model, X, Y, target="moisture", ax=ax).set_title(f"the costly output, {title}")
axes[0].set_ylim(150, 700)
axes[1].set_ylim(5, 45)
for ax in axes:
    ax.get_legend().remove()
figure.legend(*axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "outputs.png", dpi=100)
