"""NystroemRidge and RandomFeatureRidge against scikit-learn's pipelines and the exact model."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg import cholesky, solve, solve_triangular
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness import agreement, measure, race, rmse
from kernridge import KernelRidge, NystroemRidge, RandomFeatureRidge
from kernridge._runtime.types import Floats
from peers import rbf_in_place
from report import duration, save, size, table, times, wanted
from tables import Split, at_hand, catboost, one_hot, split, whole
from tuning import error_in_units
from workloads import Workload, available, raw, workload

SIZE, MOST_ROWS = 2000, 300_000
# Long enough for a second run of a pipeline, whose first spends much of its time touching 10 GB.
PIPELINE_TURN_SECONDS = 60


def whitened_solve(centres: Floats, data: Workload) -> Floats:
    """The predictions of the direct method, in SciPy."""
    gamma, count = data.arguments["gamma"], len(centres)
    squared = sum((column[:, None] - column) ** 2 for column in centres.T)
    factor = cholesky(np.exp(-gamma * squared), lower=True)

    def features(X: Floats) -> Floats:
        whitened = solve_triangular(
            factor, rbf_in_place(X, centres, gamma).T, lower=True, check_finite=False
        )
        return np.vstack([whitened, np.ones(len(X))])

    gram, right = (
        np.diag(np.append(np.full(count, data.arguments["alpha"]), 0)),
        np.zeros(count + 1),
    )
    for rows in np.array_split(np.arange(len(data.y)), 60):
        block = features(data.X[rows])
        gram += block @ block.T
        right += block @ data.y[rows]
    return features(data.X_test).T @ solve(gram, right, assume_a="sym")


def _against_pipelines() -> Iterator[list[str]]:
    data = workload("flights", 300_000, 27_000)
    gamma, alpha = data.arguments["gamma"], data.arguments["alpha"]
    mapper = Nystroem(gamma=gamma, n_components=SIZE, random_state=0)
    pairs = {
        "2,000 centres, the same for both": (
            mapper,
            NystroemRidge(
                alpha, gamma=gamma, random_state=0, centers=mapper.fit(data.X).components_
            ),
        ),
        "2,000 random features": (
            RBFSampler(gamma=gamma, n_components=SIZE, random_state=0),
            RandomFeatureRidge(alpha, gamma=gamma, n_components=SIZE, random_state=0),
        ),
    }
    for label, (transformer, model) in pairs.items():
        models = {"peer": make_pipeline(transformer, Ridge(alpha)), "ours": model}
        peer, ours = race(
            {name: partial(m.fit, data.X, data.y) for name, m in models.items()},
            1,
            PIPELINE_TURN_SECONDS,
        ).values()
        cells = [
            f"{duration(r.seconds)}, {size(r.megabytes)}, {error_in_units(r.value, data):.2f}"
            for r in (peer, ours)
        ]
        predicted = model.predict(data.X_test)
        if isinstance(model, NystroemRidge):
            error = agreement(predicted, whitened_solve(model.centers_, data), 1e-4)
            check = f"{len(model.centers_):,} kept; {error:.0e} from SciPy's whitened solve"
        else:
            error = agreement(
                predicted,
                model.set_params(solver="direct").fit(data.X, data.y).predict(data.X_test),
                1e-4,
            )
            seeds = [
                error_in_units(
                    model.set_params(solver="auto", random_state=s).fit(data.X, data.y), data
                )
                for s in (1, 2, 3, 4)
            ]
            check = f"{error:.0e} from the direct solve; on 4 more seeds, RMSE "
            check += f"{min(seeds):.2f} to {max(seeds):.2f}"
        yield [label, *cells, f"**{times(peer.seconds / ours.seconds)}**", check]


def _most_rows(name: str) -> Workload:
    return workload(name, min(MOST_ROWS, len(raw(name)[1]) - 4000), 4000)


def _plot_trade_off() -> None:
    names = available("kin40k", "protein", "flights")
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for ax, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        data = _most_rows(name)
        curves = defaultdict(list)
        for count in 250, 500, 1000, 2000:
            shared = data.arguments | {"random_state": 0}
            models = {
                "pivoted centres": NystroemRidge(n_centers=count, centers="pivoted", **shared),
                "uniform centres": NystroemRidge(n_centers=count, **shared),
                "random features": RandomFeatureRidge(n_components=count, **shared),
            }
            for label, model in models.items():
                run = measure(partial(model.fit, data.X, data.y))
                curves[label].append((run.seconds, error_in_units(model, data)))
        for rows in 2000, 6000, 18_000, 54_000:
            exact = KernelRidge(fit_intercept=True, **data.arguments)
            run = measure(partial(exact.fit, data.X[:rows], data.y[:rows]))
            curves["exact, on some of the rows"].append((run.seconds, error_in_units(exact, data)))
        for label, points in curves.items():
            ax.semilogx(*np.transpose(points), marker="o", label=label)
        ax.set(
            title=f"{name}, {len(data.y):,} rows", xlabel="time of the fit (s)", ylabel="test RMSE"
        )
        ax.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save(figure, "trade_off")


def _all_rows(name: str) -> Split:
    rows = len(whole(name)[1])
    return split(name, 0, min(MOST_ROWS, int(0.9 * rows)), rows)


def _on_standardised_columns(data: Split) -> Floats:
    """The predictions of the median width on one-hot, standardised columns."""
    X, X_test = one_hot(data)
    model = make_pipeline(StandardScaler(), NystroemRidge(gamma="median", random_state=0))
    return model.fit(X, data.y).predict(X_test)


def _defaults() -> Iterator[list[str]]:
    for name in at_hand("protein", "diamonds", "flights"):
        data, model = _all_rows(name), NystroemRidge(random_state=0)
        tuned = measure(partial(model.fit, data.X, data.y))
        given = NystroemRidge(kernel=model.kernel_, random_state=0)
        added = tuned.seconds - measure(partial(given.fit, data.X, data.y)).seconds
        answers = model.predict(data.X_test), _on_standardised_columns(data), catboost(data)
        lower, upper = model.predict_interval(data.X_test)
        yield [
            f"{name}, {len(data.y):,} rows",
            *(f"{rmse(answer, data.y_test):.4g}" for answer in answers),
            f"{duration(tuned.seconds)}, {size(tuned.megabytes)}",
            duration(max(added, 0)),
            f"{np.mean((lower <= data.y_test) & (data.y_test <= upper)):.1%}",
        ]


def _in_batches(model: NystroemRidge, data: Split, order: Any) -> NystroemRidge:
    for rows in np.array_split(order, 10):
        model.partial_fit(data.X.iloc[rows], data.y[rows])
    return model


def _sorted_batches() -> Iterator[list[str]]:
    for name in at_hand("protein", "diamonds"):
        data = _all_rows(name)
        whole_fit = NystroemRidge(random_state=0).fit(data.X, data.y)
        expected = rmse(whole_fit.predict(data.X_test), data.y_test)
        order = np.argsort(data.X.iloc[:, 0].to_numpy(), kind="stable")
        for label, kernel in ("given", whole_fit.kernel_), ("tuned as it goes", None):
            model = NystroemRidge(kernel=kernel, random_state=0)
            run = measure(partial(_in_batches, model, data, order))
            error = rmse(model.predict(data.X_test), data.y_test)
            cost = f"{duration(run.seconds)}, {size(run.megabytes)}"
            yield [name, label, f"{expected:.4g}", f"{error:.4g}", f"{error / expected:.3f}", cost]


def main() -> None:
    header = [
        "flights, n = 300,000",
        "scikit-learn: time, memory, RMSE",
        "kernridge",
        "speed-up",
        "check",
    ]
    table("approximate", header, _against_pipelines())
    header = ["raw table", "`NystroemRidge()`: test RMSE", "median width, standardised"]
    header += ["CatBoost", "time, memory", "tuning adds", "95% interval covers"]
    table("approximate defaults", header, _defaults())
    header = ["", "kernel", "`fit`: test RMSE", "sorted batches", "ratio", "time, memory"]
    table("sorted batches", header, _sorted_batches())
    if wanted("trade_off"):
        _plot_trade_off()
