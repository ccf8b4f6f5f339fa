"""The Poincare ball of curvature -c, as in Chami et al. 2020. This is part of the definition.

Words, translations and queries are all vectors in the tangent space at the origin. Each stands for
the point that the exponential map takes it to.

The ball's own coordinates crowd against its rim, where float32 runs out of digits. So the formulas
use the hyperboloid, which is the same space. With k = 2 sqrt(c), a vector v lies at the radius
r = k |v|. Its point has the height cosh(r), and the other coordinates k v sinh(r) / r.
"""

from mugdist.model.arrays import Array, library_of, softplus, sum_last

# A longer vector stands for the point at this radius. Here, rounding in float32 still moves a
# squared distance by only about 0.02 / c.
MAX_RADIUS = 6.0
MIN_CURVATURE = 1e-6
TINY = 1e-20  # keeps square roots away from zero, where they have no derivative


def curvature(part: Array) -> Array:
    """Return c, [..., 1], from a relation's part [..., dim]. Only its first number is used."""
    return softplus(part[..., :1]) + MIN_CURVATURE


def translate(y: Array, t: Array, c: Array) -> Array:
    """Return log(exp(y) + exp(t)), where + is the Mobius sum. y and t are [..., dim]."""
    k2 = 4 * c
    (y_stretch, y_rise), (t_stretch, t_rise) = _lift(k2 * dot(y, y)), _lift(k2 * dot(t, t))
    y, t = y_stretch * y, t_stretch * t
    # This is the Lorentz boost that takes the origin to y, applied to t.
    point = t + y * (1 + t_rise + k2 * dot(y, t) / (2 + y_rise))
    sinh = (k2 * dot(point, point)).clip(min=TINY) ** 0.5
    radius: Array = library_of(sinh).arcsinh(sinh)
    return point * (radius / sinh)


def squared_distance(products: Array, q_norms: Array, e_norms: Array, c: Array) -> Array:
    """Return the squared distance between exp(q) and exp(e), given q.e, |q|^2 and |e|^2."""
    k2 = 4 * c
    (q_stretch, q_rise), (e_stretch, e_rise) = _lift(k2 * q_norms), _lift(k2 * e_norms)
    # This is cosh(sqrt(c) distance) - 1.
    x = (q_rise + e_rise * (1 + q_rise) - k2 * q_stretch * e_stretch * products).clip(min=TINY)
    angle: Array = library_of(x).log1p(x + (x * (x + 2)) ** 0.5)
    return angle**2 / c


def dot(x: Array, y: Array) -> Array:
    return sum_last(x * y)


def _lift(squared_radius: Array) -> tuple[Array, Array]:
    """Return the stretch, sinh(r) / r, and the rise, cosh(r) - 1."""
    radius, sinh = squared_radius.clip(min=TINY) ** 0.5, library_of(squared_radius).sinh
    limited = radius.clip(max=MAX_RADIUS)
    return sinh(limited) / radius, 2 * sinh(limited / 2) ** 2
