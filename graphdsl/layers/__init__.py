"""The layers that streams are written in."""

from .base import Layer, TailLayer
from .joins import ConcatLayer, EltwiseLayer, NodeLayer
from .structure import ConstantLayer, IdentityLayer, InputLayer, LambdaLayer, OutputLayer
from .weighted import BatchNormalizationLayer, ConvolutionLayer, DepthwiseConvolutionLayer, FullyConnectedLayer
from .weightless import (
    ActivationLayer,
    FlattenLayer,
    PadLayer,
    PermuteLayer,
    PoolingLayer,
    ReshapeLayer,
    SliceLayer,
    SoftmaxLayer,
    SplitLayer,
)

__all__ = [
    "ActivationLayer", "BatchNormalizationLayer", "ConcatLayer", "ConstantLayer", "ConvolutionLayer",
    "DepthwiseConvolutionLayer", "EltwiseLayer", "FlattenLayer", "FullyConnectedLayer", "IdentityLayer",
    "InputLayer", "LambdaLayer", "Layer", "NodeLayer", "OutputLayer", "PadLayer", "PermuteLayer",
    "PoolingLayer", "ReshapeLayer", "SliceLayer", "SoftmaxLayer", "SplitLayer", "TailLayer",
]  # fmt: skip
