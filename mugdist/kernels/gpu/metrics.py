"""The metric of queries and words; `model/geometry.py` is the definition.

Every metric is a function of q.e, |q|^2 and |e|^2. So the gradient of a query is a weighted sum of
its words plus a multiple of the query itself, and likewise for a word. In flat space those weights
are the slopes times a constant.
"""

import triton
import triton.language as tl

from mugdist.kernels.gpu import hyperbolic


@triton.jit
def terms(q: tl.tensor, e: tl.tensor, SPEC: tl.constexpr) -> tl.tensor:
    """Return what each coordinate adds to the squared distance's metric, or else to q.e."""
    return -(q - e) * (q - e) if SPEC.metric == "SQUARED_DISTANCE" else q * e


@triton.jit
def of_terms(
    total: tl.tensor, q_norms: tl.tensor, e_norms: tl.tensor, k2: tl.tensor, SPEC: tl.constexpr
) -> tl.tuple:
    """Return the metric and its derivatives by q.e, |q|^2, |e|^2 and log(k2).

    `total` is the sum of `terms`.
    """
    if SPEC.metric == "POINCARE":
        found = hyperbolic.measure(total, q_norms, e_norms, k2)
    elif SPEC.metric == "DOT":
        found = total, 1.0, 0.0, 0.0, 0.0
    else:
        found = total, 2.0, -1.0, -1.0, 0.0
    return found


@triton.jit
def of_products(
    products: tl.tensor, q_norms: tl.tensor, e_norms: tl.tensor, k2: tl.tensor, SPEC: tl.constexpr
) -> tl.tuple:
    """Return what `of_terms` does, given q.e."""
    if SPEC.metric == "SQUARED_DISTANCE":
        products = 2 * products - q_norms - e_norms
    return of_terms(products, q_norms, e_norms, k2, SPEC)


@triton.jit
def flat_factors(SPEC: tl.constexpr) -> tl.tuple:
    """Return a flat metric's derivatives by q.e and by either squared norm."""
    _, by_product, by_norm, _, _ = of_terms(0.0, 0.0, 0.0, 0.0, SPEC)
    return by_product, by_norm
