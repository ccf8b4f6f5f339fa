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
        self.capture()
        if self._graph is None:
            # A plain first call compiles and loads the kernels, which is not allowed in a capture.
            self._result = self._work()
        else:
            self._graph.replay()
        assert self._result is not None
        return self._result

    def capture(self) -> None:
        """Record the work without doing it, if it has run once on a GPU."""
        result = self._result
        if self._graph or not (self._may_capture and isinstance(result, Tensor) and result.is_cuda):
            return
        graph = torch.cuda.CUDAGraph()
        # By default all captures share one stream, which belongs to the first GPU.
        stream = torch.cuda.Stream(result.device)
        with (
            # A failed capture would leave its stream as the current one.
            torch.cuda.stream(torch.cuda.current_stream(result.device)),
            # NCCL's watchdog calls CUDA from its own thread, which would spoil a global capture.
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            self._result = self._work()
        self._graph = graph
