"""Neural network inference: write a network with `<<`, finalize it for a target, and call it."""

from importlib import import_module
from typing import TYPE_CHECKING

from .backends import available_targets
from .layers import *  # noqa: F403
from .loading import load
from .network import Network
from .nodes import GraphError, QuantizationInfo, UnsupportedError, WeightError
from .stream import Stream, SubStream
from .weights import RandomWeights

if TYPE_CHECKING:
    from .quantization import quantize

# Written out in full, as type checkers do not follow `__all__ += layers.__all__`.
__all__ = [
    "ActivationLayer", "ArgMinMaxLayer", "AttentionLayer", "BatchNormalizationLayer", "BitwiseAndLayer",
    "BitwiseNotLayer", "BitwiseOrLayer", "BitwiseXorLayer", "BoundingBoxTransformLayer",
    "BoxWithNonMaximaSuppressionLimitLayer", "CannyLayer", "CastLayer", "ChannelShuffleLayer", "ComparisonLayer",
    "ConcatLayer", "ConstantLayer", "ConvolutionLayer", "DeconvolutionLayer", "DepthToSpaceLayer",
    "DepthwiseConvolutionLayer", "DequantizationLayer", "DetectionOutputLayer", "DetectionPostProcessLayer",
    "DummyLayer", "EltwiseLayer", "EmbeddingLookupLayer", "FlattenLayer", "FullyConnectedLayer", "GRULayer",
    "GatherLayer", "Gaussian5x5Layer", "GaussianPyramidLayer", "GenerateProposalsLayer", "GraphError",
    "HashtableLookupLayer", "IdentityLayer", "InputLayer", "L2NormalizeLayer", "LSTMLayer", "LambdaLayer",
    "LaplacianPyramidLayer", "LaplacianReconstructionLayer", "Layer", "LayerNormalizationLayer", "LogSoftmaxLayer",
    "MatMulLayer", "Network", "NodeLayer", "NonMaxSuppressionLayer", "NormalizationLayer", "NormalizePlanarYUVLayer",
    "OutputLayer", "PReluLayer", "PadLayer", "PermuteLayer", "PoolingLayer", "PrintLayer", "PriorBoxLayer",
    "QuantizationInfo", "QuantizationLayer", "RNNLayer", "ROIAlignLayer", "ROIPoolingLayer", "RandomWeights",
    "ReductionLayer", "ReorgLayer", "ReshapeLayer", "ResizeLayer", "ScaleLayer", "ScharrLayer", "SelectLayer",
    "SliceLayer", "SobelLayer", "SoftmaxLayer", "SplitLayer", "StackLayer", "Stream", "StridedSliceLayer", "SubStream",
    "TailLayer", "TopKLayer", "UnsupportedError", "WeightError", "YOLOLayer", "available_targets", "load", "quantize",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Imports on demand what running a network does not need. `onnx_backend` also needs the onnx package."""
    if name == "quantize":
        return import_module(f"{__name__}.quantization").quantize
    if name not in ("onnx_backend", "quantization"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
