"""Imports the build of the core that suits this processor."""

import math
import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._processor import supported_variants

_VARIANTS = ("avx512", "avx2", "neon", "baseline")


def installed_variants() -> list[str]:
    return [name for name in _VARIANTS if find_spec(f"kernridge._core_{name}")]


def usable_variants() -> list[str]:
    """The installed variants that this processor runs, best first."""
    return [name for name in installed_variants() if name in supported_variants()]


def _choose_variant() -> str:
    usable = usable_variants()
    forced = os.environ.get("KERNRIDGE_ISA", "").strip().lower()
    if not usable:
        raise ImportError(
            f"kernridge was built for {installed_variants()}, but this processor runs only "
            f"{list(supported_variants())}. Reinstall it without setting KERNRIDGE_VARIANTS."
        )
    if not forced or forced in usable:
        return forced or usable[0]
    if forced not in _VARIANTS:
        reason = "is not a variant"
    elif forced not in supported_variants():
        reason = "needs instructions that this processor lacks"
    else:
        reason = "was not built into this installation"
    raise ImportError(f"KERNRIDGE_ISA={forced} {reason}. Unset it, or choose from {usable}.")


VARIANT = _choose_variant()

if TYPE_CHECKING:
    from .. import _core as core
else:
    core = import_module(f"kernridge._core_{VARIANT}")

if (_quota := core.control_group_processors()) < math.inf:
    core.set_processor_quota(math.ceil(_quota))

__all__ = ["VARIANT", "core", "show_config", "usable_variants"]


def show_config() -> None:
    """Print which build of the core runs, and on how many threads."""
    from .. import __version__

    build = core.build_info()
    lines = {
        "kernridge": __version__,
        "variant": VARIANT,
        "usable variants": ", ".join(usable_variants()),
        "instructions": build["simd"],
        "threads": core.max_threads(),
        "OpenMP": "yes" if build["openmp"] else "no",
        "Eigen": build["eigen"],
        "compiler": build["compiler"],
    }
    for name, value in lines.items():
        print(f"{name}: {value}")
