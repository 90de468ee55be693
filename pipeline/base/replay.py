"""Replaying a GPU's work as a CUDA graph. A training step has many small kernels, and launching them takes longest."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

_REHEARSALS = 2
"""Plain calls come first, so that kernels are compiled and libraries have their work space."""
_STREAMS = 8


class Replay:
    """Calls a function of tensors and numbers, and after the first few times replays what it did on the GPU.

    The function gets numbers as tensors. It must do the same work on the same memory each time, never read a result
    on the host, and draw only from `generator`. What it returns is overwritten by the next call.
    """

    def __init__(self, function: Callable[..., Any], device: str) -> None:
        self._function, self._device, self._torch = function, device, sys.modules["torch"]
        self.generator = self._torch.Generator(device)
        self._arguments: list[Any] = []
        self.forget()

    def forget(self) -> None:
        """Record anew, as the function now reads other memory."""
        self._graph: Any = None
        self._result: Any = None
        self._calls = 0

    def __call__(self, *arguments: Any) -> Any:
        torch = self._torch
        self._arguments = self._arguments or [
            each.clone() if torch.is_tensor(each) else torch.zeros((), dtype=torch.float64, device=self._device)
            for each in arguments
        ]
        for kept, given in zip(self._arguments, arguments, strict=True):
            kept.copy_(given) if torch.is_tensor(given) else kept.fill_(given)
        self._calls += 1
        if self._calls <= _REHEARSALS:
            return self._function(*self._arguments)
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self.generator)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._result = self._function(*self._arguments)
            self._graph = graph
        self._graph.replay()
        return self._result


class Streams:
    """Runs independent pieces of work side by side on a GPU."""

    def __init__(self) -> None:
        self._cuda = sys.modules["torch"].cuda
        self._streams = [self._cuda.Stream() for _ in range(_STREAMS)]

    def map(self, function: Callable[[Any], object], items: Sequence[Any]) -> None:
        main, streams = self._cuda.current_stream(), self._streams[: len(items)]
        for number, stream in enumerate(streams):
            stream.wait_stream(main)
            with self._cuda.stream(stream):
                for item in items[number :: len(streams)]:
                    function(item)
        for stream in streams:
            main.wait_stream(stream)
