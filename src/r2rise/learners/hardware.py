"""Where tensors live, and at what precision convolutions run."""

import functools
import logging
import os
import warnings

import numpy as np
import torch

from r2rise.errors import InputError
from r2rise.learners.training import Adam

_preference = "auto"


def prefer(setting: str) -> None:
    """Take the study's `device`: auto, cpu or cuda."""
    global _preference
    _preference = setting


def device() -> torch.device:
    if _preference == "cpu":
        return torch.device("cpu")
    if (fault := _cuda_fault()) and _preference == "cuda":
        raise InputError(f"device: cuda cannot be used here: {fault}. Set device to auto or cpu.")
    return torch.device("cpu" if fault else "cuda")


@functools.cache
def _cuda_fault() -> str | None:
    """Why the GPU cannot train. One with an old driver, or too old for this torch, is listed and fails when used."""
    if not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        training_step(torch.device("cuda"))
    except Exception as error:
        fault = f"a training step on the GPU failed ({(str(error) or repr(error)).splitlines()[0]})"
        # Libraries that look for a GPU by themselves must not find this one.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if _preference == "auto":
            logging.getLogger(__name__).warning("Training on the CPU, because %s.", fault)
        return fault
    return None


def training_step(on: torch.device) -> None:
    """One update that uses each kind of kernel that the learners do: convolution, batched product and fused Adam."""
    with torch.inference_mode(False), torch.enable_grad():
        weight = torch.ones(8, 4, 3, 3, device=on, requires_grad=True)
        images = torch.ones(2, 4, 8, 8, device=on, dtype=fast_dtype(on))
        features = torch.conv2d(images, weight.to(images.dtype)).float().flatten(2)
        Adam([weight], [0.5]).step(torch.autograd.grad(torch.bmm(features, features.mT).sum(), weight))
    if not torch.allclose(weight.detach().cpu(), torch.tensor(0.5), atol=1e-3):
        raise RuntimeError("it gave the wrong numbers")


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
