"""The operators that expand into simpler ones in float64. Only PyTorch has them all."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

import graphdsl as g
from graphdsl.nodes import Shape

from .case import Case, case, noise, stream_of

_IMAGES = {"small": (1, 64, 13, 15), "large": (1, 64, 111, 113)}


def _beside(layer: g.Layer, module: Callable[[torch.Tensor], Any], shape: Shape) -> Case:
    x = noise(shape, "float64")
    return Case(stream_of(x, layer), [x], {"PyTorch": partial(module, torch.from_numpy(x))})


for _name, _layer, _module in [
    ("Convolution 3x3", g.ConvolutionLayer(64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1)),
    ("Depthwise 3x3", g.DepthwiseConvolutionLayer(3, padding=1), nn.Conv2d(64, 64, 3, padding=1, groups=64)),
    ("Pool max 3x3, stride 2", g.PoolingLayer("max", 3, 2, 1), nn.MaxPool2d(3, 2, 1)),
    ("Resize linear", g.ResizeLayer(scales=2, mode="linear"), nn.Upsample(scale_factor=2, mode="bilinear")),
]:
    case(f"{_name}, float64", **_IMAGES)(partial(_beside, _layer, _module.double()))
case("LSTM, float64", small=(101, 1, 127), large=(101, 15, 127))(
    partial(_beside, g.LSTMLayer(129, batch_first=False), nn.LSTM(127, 129).double())
)
