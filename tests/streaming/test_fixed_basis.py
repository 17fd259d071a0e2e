"""With the kernel and the basis given, only the rows decide the model."""

from numpy.testing import assert_array_equal

from kernridge import NystroemRidge
from kernridge.kernels import RBF
from support import assert_close, problem


def test_given_centres_leave_the_seed_nothing_to_choose():
    X, y, Z = problem(300, 1)
    first, *others = (
        NystroemRidge(0.1, centers=X[:30], kernel=RBF(1.0), random_state=seed).fit(X, y)
        for seed in range(4)
    )
    assert len(first.centers_) < 30
    for other in others:
        assert_array_equal(other.centers_, first.centers_)
        assert_close(other.predict(Z), first.predict(Z), y)
