"""The layers that streams are written in."""

from .base import Layer, TailLayer
from .joins import ConcatLayer, EltwiseLayer, MatMulLayer, NodeLayer
from .structure import ConstantLayer, IdentityLayer, InputLayer, LambdaLayer, OutputLayer
from .weighted import BatchNormalizationLayer, ConvolutionLayer, DepthwiseConvolutionLayer, FullyConnectedLayer
from .weightless import (
    ActivationLayer,
    DequantizationLayer,
    FlattenLayer,
    PadLayer,
    PermuteLayer,
    PoolingLayer,
    QuantizationLayer,
    ReshapeLayer,
    SliceLayer,
    SoftmaxLayer,
    SplitLayer,
)

__all__ = [
    "ActivationLayer", "BatchNormalizationLayer", "ConcatLayer", "ConstantLayer", "ConvolutionLayer",
    "DepthwiseConvolutionLayer", "DequantizationLayer", "EltwiseLayer", "FlattenLayer", "FullyConnectedLayer",
    "IdentityLayer", "InputLayer", "LambdaLayer", "Layer", "MatMulLayer", "NodeLayer", "OutputLayer", "PadLayer",
    "PermuteLayer", "PoolingLayer", "QuantizationLayer", "ReshapeLayer", "SliceLayer", "SoftmaxLayer", "SplitLayer",
    "TailLayer",
]  # fmt: skip
