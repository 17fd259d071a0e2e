"""A legend that covers no data."""

from matplotlib.axes import Axes

# A layout may yet shrink the axes by about this factor.
_SLACK = 1.25


def legend_above_data(ax: Axes) -> None:
    """Inside the axes, so that a title stays free, in a strip that is added at the top."""
    legend = ax.legend(loc="upper center", ncols=2, frameon=False, fontsize="small")
    share = min(_SLACK * legend.get_window_extent().height / ax.get_window_extent().height, 0.4)
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - share))
