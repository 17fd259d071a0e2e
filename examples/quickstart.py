"""Tunes a model on raw clinical measurements, and draws it. Usage: quickstart.py [picture]"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from kernridge import KernelRidgeCV
from kernridge.plot import plot_fit, plot_validation

picture = sys.argv[1] if len(sys.argv) > 1 else "quickstart.png"
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
y = y.rename("disease progression")
model = KernelRidgeCV().fit(X[:350], y[:350])
lower, upper = model.predict_interval(X[350:])
print(model.summary())
print(f"test R² {model.score(X[350:], y[350:]):.2f}")
print(
    f"the 95% intervals hold {((lower < y[350:]) & (y[350:] < upper)).mean():.0%} of the test rows"
)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_fit(model, X, y, feature="bmi", ax=left)
plot_validation(model, ax=right)
figure.savefig(picture, dpi=110)
print(f"wrote {picture}")
