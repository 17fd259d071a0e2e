"""Two rings, which kernel PCA pulls apart. Usage: kernel_pca.py [picture]"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles

from kernridge import KernelPCA

X, ring = make_circles(3000, factor=0.3, noise=0.06, random_state=0)
scores = KernelPCA(2, kernel="rbf", gamma=4).fit_transform(X)

figure, axes = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
for ax, points, name in zip(axes, (X, scores), ("feature", "component"), strict=True):
    ax.scatter(*points.T, c=ring, s=4, cmap="coolwarm")
    ax.set(xlabel=f"first {name}", ylabel=f"second {name}")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "kernel_pca.png", dpi=110)
