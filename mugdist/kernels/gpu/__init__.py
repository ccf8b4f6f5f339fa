"""The fused GPU back end: Triton kernels with hand-derived gradients.

Every shape follows from the batch's size alone, so nothing waits for the device and a step can be
replayed as a CUDA graph. A row is DIM + 2 floats, here as in the table, and all sums are float32.
"""
