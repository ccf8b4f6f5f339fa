"""The fused CPU back end: Numba loops with hand-derived gradients.

A packet is the floats of one SIMD register, a lane is one thread with its scratch space, and a
block is some consecutive chunks. Inside a step, a vector is padded: each of its halves is filled
up with zeros to whole packets, so that no loop has a remainder. The table's own rows are unpadded.
"""
