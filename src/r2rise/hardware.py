"""Where tensors live, and at what precision convolutions run."""

import functools
import warnings
from collections.abc import Callable

import numpy as np
import torch

# Calls before a CUDA graph is recorded, in which libraries choose their kernels and allocate.
WARM_UP = 3


@functools.cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@functools.cache
def fast_dtype(on: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it; emulating it is slower than float32."""
    native = torch.cuda.is_bf16_supported(False) if on.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_precision(on: torch.device) -> torch.autocast:
    return torch.autocast(on.type, torch.bfloat16, enabled=fast_dtype(on) == torch.bfloat16)


def make_repeatable() -> None:
    """One thread and fixed kernels, so that numbers do not depend on how many cores a run has."""
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    # Checking distributions' arguments takes a fifth of PPO's time, and NaN is caught in the results anyway.
    torch.distributions.Distribution.set_default_validate_args(False)


def resident(array: np.ndarray) -> torch.Tensor:
    """On the GPU when it fits with room to spare; otherwise a view, so that a memory map stays shared."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of read-only arrays, and nothing writes to this one
        tensor = torch.from_numpy(array)
    fits = device().type == "cuda" and array.nbytes < torch.cuda.mem_get_info()[0] / 4
    return tensor.to(device()) if fits else tensor


def replayed(update: Callable[..., None]) -> Callable[..., None]:
    """`update`, as a CUDA graph on a GPU, where launching a small network's kernels costs more than running them.

    Its arguments are tensors whose shapes never change, and it keeps all its state in tensors on the GPU.
    """
    if device().type != "cuda":
        return update
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0
    slots: list[torch.Tensor] = []

    def replay(*arguments: torch.Tensor) -> None:
        nonlocal calls, slots
        calls, slots = calls + 1, slots or [torch.empty_like(each, device=device()) for each in arguments]
        for slot, argument in zip(slots, arguments, strict=True):
            slot.copy_(argument)
        if calls <= WARM_UP:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                update(*slots)
            torch.cuda.current_stream().wait_stream(stream)
            return
        if calls == WARM_UP + 1:
            with torch.cuda.graph(graph, stream=stream):
                update(*slots)
        graph.replay()

    return replay
