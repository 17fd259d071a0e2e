"""Learns the energy of a simulated molecule from its forces. Usage: force_field.py [picture]"""

import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np

from kernridge import KernelRidgeCV
from kernridge.kernels import Matern, Symmetric

# A pyramid like ammonia's: one central atom, and three alike around it.
REST = np.array([[0, 0, 0.38], [0.94, 0, 0], [-0.47, 0.81, 0], [-0.47, -0.81, 0]])
PAIRS = list(itertools.combinations(range(4), 2))
FIRST, SECOND = np.transpose(PAIRS)


def describe(positions):
    """The inverse distances, and their derivative in each atom's coordinates."""
    gaps = positions[:, FIRST] - positions[:, SECOND]
    inverse = 1 / np.linalg.norm(gaps, axis=2)
    signs = np.eye(4)[FIRST] - np.eye(4)[SECOND]
    jacobian = np.einsum("pa,npk,np->npak", signs, gaps, -(inverse**3))
    return inverse, jacobian.reshape(len(positions), len(PAIRS), -1)


def simulate(count, rng):
    """Morse bonds to the central atom and repulsion among the others, in eV and Å."""
    X, jacobian = describe(REST + rng.normal(0, 0.08, (count, 4, 3)))
    is_bond, decay = FIRST == 0, np.exp(-2 * (1 / X - 1))
    energy = np.where(is_bond, 4 * (1 - decay) ** 2, 2 * X**6).sum(axis=1)
    by_inverse = np.where(is_bond, -16 * (1 - decay) * decay / X**2, 12 * X**5)
    return X, jacobian, energy, -np.einsum("np,npk->nk", by_inverse, jacobian)


# Exchanging the three outer atoms permutes the distances.
atoms = [(0, *order) for order in itertools.permutations((1, 2, 3))]
orders = [[PAIRS.index(tuple(sorted((own[i], own[j])))) for i, j in PAIRS] for own in atoms]
kernel = Symmetric(Matern(np.ones(len(PAIRS)), nu=2.5), orders)

rng = np.random.default_rng(0)
X, jacobian, energy, forces = simulate(15, rng)
models = {
    "energies alone": KernelRidgeCV(kernel=kernel, family="gaussian").fit(X, energy),
    "energies and forces": KernelRidgeCV(kernel=kernel).fit(
        X, energy, gradients=-forces, jacobian=jacobian
    ),
}

X, jacobian, energy, forces = simulate(100, rng)
figure, axes = plt.subplots(1, 2, figsize=(8, 4), sharex=True, sharey=True, layout="constrained")
for plot, (name, model) in zip(axes, models.items(), strict=True):
    predicted = -model.predict_gradient(X, jacobian=jacobian)
    title = f"From {name}: {1000 * np.abs(predicted - forces).mean():.0f} meV/Å"
    print(title)
    plot.axhline(0, color="0.7", zorder=0)
    plot.scatter(forces, 1000 * (predicted - forces), s=4)
    plot.set(title=title, xlabel="true force (eV/Å)", xlim=(-6, 6), ylim=(-300, 300))
axes[0].set_ylabel("error (meV/Å)")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "force_field.png", dpi=110)
