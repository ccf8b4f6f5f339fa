"""The fused CPU back end: Numba loops over SIMD packets, with hand-derived gradients.

Inside a step, a vector is padded: each of its halves is filled up with zeros to whole packets, so
that no loop has a remainder. Only the table's own rows are unpadded.
"""
