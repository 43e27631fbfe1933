"""Convolutional torsos, shared by experts and learners. They take float images in [0, 1], channels first."""

import functools

import torch
from torch import nn

from r2rise.errors import InputError


def as_input(images: torch.Tensor, dtype: torch.dtype, *, motion: bool = False) -> torch.Tensor:
    """Pixel values divided by 255, with the channels last in memory, where convolutions are fastest.

    With `motion`, each channel but the last becomes four times its difference to the next.
    """
    count, channels, height, width = images.shape
    # Shuffling the channels of a one-pixel image is a vectorised transpose, ten times faster than contiguous().
    shuffled = torch.channel_shuffle(images.reshape(count, 1, 1, -1).permute(0, 3, 1, 2), channels)
    rows = shuffled.view(count, -1).to(dtype)
    if motion:
        own, following = _motion_weights(channels, height * width, dtype, rows.device)
        values, rows = rows, rows * own
        rows[:, :-1].addcmul_(values[:, 1:], following[:-1])
    return rows.mul_(1 / 255).view(count, height, width, channels).permute(0, 3, 1, 2)


@functools.cache
def _motion_weights(channels: int, pixels: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Repeated for each pixel, because arithmetic along an axis of a few channels is not vectorised."""
    weights = [[-4] * (channels - 1) + [1], [4] * (channels - 1) + [0]]
    return torch.tensor(weights, dtype=dtype, device=device).repeat(1, pixels)


def nature_cnn(shape: tuple[int, ...]) -> tuple[nn.Sequential, int]:
    """The network of Mnih et al. (2015), and the number of features it gives."""
    convolutions = [nn.Conv2d(shape[0], 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    return _torso(shape, convolutions, 512)


def compact_cnn(shape: tuple[int, ...]) -> tuple[nn.Sequential, int]:
    """A small network for images of about 42 x 42."""
    convolutions = [nn.Conv2d(shape[0], 16, 4, 2), nn.Conv2d(16, 32, 4, 2), nn.Conv2d(32, 32, 3)]
    return _torso(shape, convolutions, 128)


class FlattenChannelsLast(nn.Module):
    """Flatten in memory order, which needs no copy."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)


def _torso(shape: tuple[int, ...], convolutions: list[nn.Conv2d], features: int) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for convolution in convolutions:
        layers.extend([convolution, nn.ReLU(inplace=True)])
    layers.append(FlattenChannelsLast())
    try:
        width = layers(torch.zeros(1, *shape)).shape[1]
    except RuntimeError as error:
        raise InputError(f"images of shape {shape} are too small for this network. Resize them to 84 x 84.") from error
    layers.extend([nn.Linear(width, features), nn.ReLU(inplace=True)])
    return layers, features
