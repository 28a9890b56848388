"""Neural network inference: write a network with `<<`, finalize it for a target, and call it."""

from .backends import available_targets
from .layers import *  # noqa: F403
from .loading import load
from .network import Network
from .nodes import GraphError, QuantizationInfo, UnsupportedError, WeightError
from .quantization import quantize
from .stream import Stream, SubStream
from .weights import RandomWeights

# Written out in full, as type checkers do not follow `__all__ += layers.__all__`.
__all__ = [
    "ActivationLayer", "BatchNormalizationLayer", "ConcatLayer", "ConstantLayer", "ConvolutionLayer",
    "DepthwiseConvolutionLayer", "DequantizationLayer", "EltwiseLayer", "FlattenLayer", "FullyConnectedLayer",
    "GraphError", "IdentityLayer", "InputLayer", "LambdaLayer", "Layer", "MatMulLayer", "Network", "NodeLayer",
    "OutputLayer", "PadLayer", "PermuteLayer", "PoolingLayer", "QuantizationInfo", "QuantizationLayer",
    "RandomWeights", "ReshapeLayer", "SliceLayer", "SoftmaxLayer", "SplitLayer", "Stream", "SubStream", "TailLayer",
    "UnsupportedError", "WeightError", "available_targets", "load", "quantize",
]  # fmt: skip
