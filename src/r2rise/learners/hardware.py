"""Where tensors live, and at what precision convolutions run."""

import functools
import warnings

import numpy as np
import torch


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


def frozen_weights(on: torch.device) -> torch.autocast:
    """While no weight changes: autocast keeps its copies of them until the outermost of its contexts ends."""
    return torch.autocast(on.type, enabled=False)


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
