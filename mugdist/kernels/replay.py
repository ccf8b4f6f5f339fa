"""Replaying a step as a CUDA graph: one launch from the host, in place of a dozen."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

SWITCH = "MUGDIST_CUDA_GRAPHS"  # 0 launches each kernel, for an NCCL that cannot be captured

_Result = TypeVar("_Result", bound=float | Tensor)


def may_capture() -> bool:
    return os.environ.get(SWITCH) != "0"


class Replay(Generic[_Result]):
    """A callable that does `work` once per call, on a GPU by replaying a CUDA graph.

    On a GPU, the result is valid only until the next call. `work` must always launch the same
    kernels on the same tensors, and never wait for the device.
    """

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._work, self._may_capture = work, may_capture()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._result: _Result | None = None

    def __call__(self) -> _Result:
        if not (self._may_capture and isinstance(self._result, Tensor) and self._result.is_cuda):
            # A plain first call compiles and loads the kernels, which is not allowed in a capture.
            self._result = self._work()
            return self._result
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            # NCCL's watchdog calls CUDA from its own thread, which would spoil a global capture.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._result = self._work()
            self._graph = graph
        self._graph.replay()
        return self._result
