"""Arguments as a kernel's `repr` shows them."""

from typing import Any

import numpy as np

# A longer list than the first is cut to the second, so that a kernel fits on a few lines.
_LONGEST_LIST, _SHOWN_ITEMS = 8, 3


def printed(value: Any) -> str:
    if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)):
        return f"{value:.4g}" if isinstance(value, float | np.floating) else repr(value)
    items = list(value)
    if len(items) <= _LONGEST_LIST:
        return f"[{', '.join(map(printed, items))}]"
    return f"[{', '.join(map(printed, items[:_SHOWN_ITEMS]))}, ... {len(items):,} in all]"
