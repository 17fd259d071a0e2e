"""The scores and the calibration of each output, from the held-out values of a long table."""

from dataclasses import fields, replace

import numpy as np

from .._intervals.calibration import Calibration
from .._intervals.held_out import HeldOutRows
from .._model.stack import OUTPUT, ROW
from .._runtime.types import Floats
from .._search.outputs import Stacked
from .assessment import Assessment, Scores
from .record import held_out_rows


def assess_outputs(found: Stacked, amplitude: float, shape: tuple[int, ...] | None) -> Assessment:
    """`shape` is that of Y, if each value was left out once."""
    tuned, categorical = found.tuned, found.columns.categorical
    held = held_out_rows(tuned, found.long, categorical, tuned.best.alphas)
    rows, outputs = held.X[:, [ROW, OUTPUT]].T.astype(np.intp)
    held = replace(held, X=held.X[:, :OUTPUT], categorical=categorical[:OUTPUT])
    each = []
    for output, (origin, spread) in enumerate(zip(found.origin, found.spreads, strict=True)):
        # An output that was never held out is taken to err as the others do.
        own = _of_rows(held, outputs == output) if output in outputs else held
        noise = found.alpha * found.noises[output] ** 2
        # The search had the rest of this noise in its kernel.
        variance = own.variance + (own.noise - noise) / own.weights[:, None]
        each.append(
            replace(
                own,
                y=origin + spread * own.y,
                predictions=origin + spread * own.predictions,
                variance=amplitude * spread**2 * variance,
                noise=np.array([amplitude * spread**2 * noise]),
            )
        )
    left_out: Floats | None = None
    if shape is not None and len(rows) == len(found.long):
        left_out = np.full(shape, np.nan)
        left_out[rows, outputs] = held.predictions[:, 0]
        left_out = found.origin + found.spreads * left_out
    scores = -np.concatenate([own.mean_squared_errors() for own in each])
    return Assessment(None, Scores(float(scores.mean()), scores, left_out), _joined(each))


def _of_rows(held: HeldOutRows, chosen: np.ndarray) -> HeldOutRows:
    names = {own.name for own in fields(held)} - {"noise", "categorical", "clock"}
    return replace(held, **{k: v[chosen] for k in names if (v := getattr(held, k)) is not None})


def _joined(each: list[HeldOutRows]) -> Calibration:
    parts = [Calibration.fit(own) for own in each]
    weighted = [(own.weighted or own.typical)[0] for own in parts]
    return Calibration(
        [own.typical[0] for own in parts],
        weighted if any(own.weighted for own in parts) else None,
        max(own.weight for own in parts),
        parts[0].clock,
    )
