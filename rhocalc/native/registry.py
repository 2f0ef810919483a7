"""What the compiler needs to know at the start: which functions are kernels, and whether to check them."""

import os
from collections.abc import Callable
from typing import Any

KERNELS: dict[Callable[..., Any], bool] = {}  # each with whether it is always inlined
CHECKED = bool(os.environ.get("RHOCALC_CHECKED"))  # whether machine code checks every index
