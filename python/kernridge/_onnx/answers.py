"""From the fitted function to what a user asks for: a mean, a label or probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from onnx import TensorProto, helper

from .._data.labels import LabelCode
from .._intervals.probabilities import DEEP_TAIL, Link
from ..families import BoxCox, Family, Gamma, Gaussian, NegativeBinomial, Poisson, StudentT
from ..families._amounts import NODE_WEIGHTS, NODES
from .graph import DOUBLE, Tensor, no_form


@dataclass(frozen=True)
class Answer:
    values: Tensor
    columns: int | None  # None for one value in each row
    element_type: int = DOUBLE


def _box_cox(family: BoxCox, eta: Tensor) -> Tensor:
    power, sigma = family.power, family.sigma or 0.0
    if not power:
        return (eta + sigma**2 / 2).op("Exp")

    def unlinked(values: Tensor) -> Tensor:
        scaled = values * power
        is_zero = (scaled + 1.0).at_least(0.0).equals(0.0)
        return is_zero.where(0.0, (scaled.log1p() / power).op("Exp"))

    pairs = zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True)
    terms = [unlinked(eta + sigma * float(node)) * float(weight) for node, weight in pairs]
    return reduce(Tensor.__add__, terms)


def mean(family: Family, eta: Tensor) -> Tensor:
    """As `Family._mean`."""
    if type(family) in (Gaussian, StudentT):
        return eta.at_least(0.0) if vars(family)["nonnegative"] else eta
    if type(family) in (Poisson, NegativeBinomial, Gamma):
        return eta.op("Exp")
    if type(family) is BoxCox:
        return _box_cox(family, eta) * (family.unit or 1)
    raise no_form(f"the family {type(family).__name__}")


def _probabilities(link: Link, scores: Tensor, is_binary: bool) -> Tensor:
    """The softmax of `Link.logits`."""
    slope, weight, log_softness = link.shape
    shares = (1 + (scores * np.array([[-1.0, 1.0]]) if is_binary else scores)) / 2
    x = shares * np.exp(-log_softness)
    clipped = x.at_least(DEEP_TAIL)
    softplus = clipped.at_least(0.0) + clipped.op("Abs").op("Neg").op("Exp").log1p()
    logits: Tensor = (
        shares * slope + (softplus.op("Log") + (x - clipped)) * weight + link.offsets[None]
    )
    return logits.op("Softmax", axis=1) + scores.nan_unless_finite()


def _label(code: LabelCode, decisions: Tensor) -> Answer:
    """As `LabelCode.labels`."""
    if code.multilabel:
        ones = (decisions > 0.0).op("Cast", to=TensorProto.INT64)
        return Answer(ones, code.columns, TensorProto.INT64)
    classes = np.array(code.classes.tolist())
    if classes.dtype.kind not in "fiub":
        classes = np.array([str(label) for label in code.classes], object)
    if code.columns == 1:
        chosen = (decisions > 0.0).where(np.array([-1]), np.array([0])).reshape(-1)
    else:
        chosen = decisions.op("ArgMax", axis=1, keepdims=0)
    labels = decisions.graph.op("Gather", classes, chosen)
    return Answer(labels, None, helper.np_dtype_to_tensor_dtype(classes.dtype))


def classes(code: LabelCode, links: Sequence[Link], scores: Tensor) -> dict[str, Answer]:
    """Without `links`, a classifier has no probabilities."""
    is_binary = code.columns == 1 and not code.multilabel
    if not links:
        own = Answer(scores, None if is_binary else code.columns)
        return {"scores": own, "label": _label(code, scores)}
    if code.multilabel:
        each = (_probabilities(link, scores.take([j], 1), True) for j, link in enumerate(links))
        found = scores.graph.side_by_side([pair.take([1], 1) for pair in each])
        decisions = found - 0.5
    else:
        found = _probabilities(links[0], scores, is_binary)
        decisions = found.take([1], 1) - 0.5 if is_binary else found
    return {"probabilities": Answer(found, len(code.classes)), "label": _label(code, decisions)}
