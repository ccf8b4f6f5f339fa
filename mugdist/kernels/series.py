"""The power series that both fused back ends use for hyperbolic space, highest power first.

They are series in r^2. So they need no square root, and lose no digits near r = 0. Up to
`MAX_RADIUS`, they are as exact as float32.
"""

import math

SINH_SERIES = tuple(1 / math.factorial(n) for n in range(23, 2, -2))  # (sinh(r) / r - 1) / r^2
COSH_SERIES = tuple(1 / math.factorial(n) for n in range(22, 1, -2))  # (cosh(r) - 1) / r^2
