"""Fingerprints, genotypes and images, against float32 numpy and scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn import kernel_ridge

from harness import agreement, race
from kernridge import KernelRidge
from kernridge.kernels import Tanimoto
from labels import FASHION, fashion
from report import duration, size, table, times

# No run is added to a turn after this long, which keeps the suite short.
_LONGEST_TURN = 8.0


def _dots(X: Any, Z: Any) -> Any:
    """float32 holds these sums exactly. Given one array twice, numpy computes only a triangle."""
    left = X.astype(np.float32)
    return (left @ (left if Z is X else Z.astype(np.float32)).T).astype(np.float64)


def _tanimoto(X: Any, Z: Any) -> Any:
    K = _dots(X, Z)
    K /= X.sum(axis=1, dtype=float)[:, None] + Z.sum(axis=1, dtype=float) - K
    return K


class _NumpyRidge:
    def __init__(self, alpha: float, kernel: Callable[[Any, Any], Any]) -> None:
        self.alpha, self.kernel = alpha, kernel

    def fit(self, X: Any, y: Any) -> Self:
        K = self.kernel(X, X)
        K.flat[:: len(K) + 1] += self.alpha
        factor = cho_factor(K.T, lower=True, overwrite_a=True, check_finite=False)
        self.X, self.dual = X, cho_solve(factor, y, check_finite=False)
        return self

    def predict(self, X: Any) -> Any:
        blocks = np.array_split(X, len(X) // 1000 + 1)
        return np.concatenate([self.kernel(block, self.X) @ self.dual for block in blocks])


def _compare(
    name: str, peer: Any, ours: Any, X: Any, y: Any, X_test: Any, for_peer: Any = np.asarray
) -> Iterator[list[str]]:
    fit = {"peer": partial(peer.fit, for_peer(X), y), "ours": partial(ours.fit, X, y)}
    fits = race(fit, 1, _LONGEST_TURN)
    predict = {
        "peer": partial(peer.predict, for_peer(X_test)),
        "ours": partial(ours.predict, X_test),
    }
    runs = race(predict, 1, _LONGEST_TURN)
    error = agreement(runs["ours"].value, runs["peer"].value, 1e-8, float(y.std()))
    for label, results in (f"{name}: fit", fits), (f"predict {len(X_test):,}", runs):
        cells = [f"{duration(r.seconds)}, {size(r.megabytes)}" for r in results.values()]
        speed_up = times(results["peer"].seconds / results["ours"].seconds)
        yield [label, *cells, f"**{speed_up}**", f"{error:.0e}"]


def _rows(share: float = 1.0) -> Iterator[list[str]]:
    rng, count = np.random.default_rng(0), int(8000 * share)
    # As in real fingerprints, a few bits are common and most are rare.
    bits = rng.random((2 * count, 2048), np.float32) < rng.beta(0.3, 7, 2048)
    X, y = bits.view(np.uint8), np.sin(bits[:count, :200] @ rng.normal(size=200))
    models = _NumpyRidge(0.1, _tanimoto), KernelRidge(0.1, kernel=Tanimoto())
    yield from _compare(f"{count:,} fingerprints", *models, X[:count], y, X[count:])

    count, frequencies = int(4000 * share), rng.uniform(0.05, 0.5, 20_000)
    X = sum((rng.random((count, 20_000), np.float32) < frequencies).view(np.int8) for _ in "ab")
    y = X[:, :100] @ rng.normal(size=100) + 5 * rng.normal(size=count)
    models = _NumpyRidge(5000.0, _dots), KernelRidge(5000.0, kernel="linear")
    yield from _compare(f"{count:,} genotypes", *models, X, y, X[: count // 4])

    if FASHION.exists():
        count = int(10_000 * share)
        (X, labels), (X_test, _) = fashion("train", count), fashion("t10k", count)
        X, X_test = (np.rint(255 * pixels).astype(np.uint8) for pixels in (X, X_test))
        arguments = {"kernel": "rbf", "gamma": 1 / (X.shape[1] * X.var()), "alpha": 0.1}
        models = kernel_ridge.KernelRidge(**arguments), KernelRidge(**arguments)
        y = 2 * np.eye(10)[labels] - 1
        yield from _compare(f"{count:,} images", *models, X, y, X_test, np.float64)


def main() -> None:
    table("integers", ["", "peer", "kernridge", "speed-up", "error"], _rows())
