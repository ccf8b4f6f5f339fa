"""The fused CPU back end: Numba loops with hand-derived gradients.

The loops are short and touch few arrays each, which is what lets LLVM vectorise them.
"""
