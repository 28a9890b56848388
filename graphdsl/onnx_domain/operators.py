"""The operators of the domain: the node that each stands for, and its attributes.

What is listed here has been written into users' files, so it can be added to but never changed. A node that is renamed
or reshaped keeps its entry, and translates. A new attribute needs a default that means what its absence did.
"""

from __future__ import annotations

from graphdsl import nodes
from graphdsl.importing.tflite_operator import TFLiteOperator
from graphdsl.nodes import (
    Node,
    attention,
    boxes,
    debugging,
    detection,
    edges,
    filters,
    fixed_size,
    gather,
    hashtable,
    normalization,
    ordering,
    rearranging,
    recurrent,
    regions,
    sampling,
    scan,
    square_norms,
    suppression,
)

from .values import encode

NAME = "graphdsl"
VERSION = 1

_RECURRENT = "direction activations optional"
_WINDOW = "stride padding dilation"

OPERATORS: dict[str, tuple[type[Node], str]] = {
    "ArgMinMax": (ordering.ArgMinMax, "kind axis keep_dims last dtype"),
    "ArgSort": (ordering.ArgSort, "k axis largest dtype"),
    "Attention": (attention.Attention, "scale causal offset unattended"),
    "BatchNormalization": (nodes.BatchNormalization, "epsilon"),
    "BoundingBoxTransform": (
        boxes.BoundingBoxTransform,
        "image_size scale apply_scale weights inclusive correct_transform_coords max_log_growth",
    ),
    "BoxWithNonMaximaSuppressionLimit": (
        detection.BoxWithNonMaximaSuppressionLimit,
        "score_threshold iou_threshold max_detections soft sigma soft_min_score min_size image_size inclusive",
    ),
    "ChannelShuffle": (rearranging.ChannelShuffle, "groups"),
    "Convolution": (nodes.Convolution, f"{_WINDOW} groups method quantization"),
    "DetectionOutput": (
        detection.DetectionOutput,
        "max_detections iou_threshold score_threshold candidates_per_class background code_type "
        "variance_encoded_in_target eta",
    ),
    "DetectionPostProcess": (
        detection.DetectionPostProcess,
        "max_detections iou_threshold score_threshold num_classes scales regular_nms classes_per_detection "
        "detections_per_class",
    ),
    "Dummy": (debugging.Dummy, "shape"),
    "EdgeCandidates": (edges.EdgeCandidates, "lower upper norm strict"),
    "Elementwise": (nodes.Elementwise, "program policy dtype quantization"),
    "FixedSize": (fixed_size.FixedSize, "axis size"),
    "FullyConnected": (nodes.FullyConnected, "quantization"),
    "GRU": (recurrent.GRU, f"{_RECURRENT} reset_first"),
    "Gather": (gather.Gather, "axis batch_axes from_end fill"),
    "GatherElements": (gather.GatherElements, "axis from_end fill"),
    "GatherND": (gather.GatherND, "batch_axes from_end fill"),
    "GenerateProposals": (
        detection.GenerateProposals,
        "image_size spatial_scale candidates max_proposals iou_threshold score_threshold min_size image_scale "
        "inclusive correct_transform_coords",
    ),
    "GridSample": (sampling.GridSample, "mode padding align_corners"),
    "HashtableLookup": (hashtable.HashtableLookup, "zero"),
    "Hysteresis": (edges.Hysteresis, ""),
    "L2Normalize": (square_norms.L2Normalize, "axis epsilon"),
    "LSTM": (recurrent.LSTM, f"{_RECURRENT} cifg cell_clip projection_clip"),
    "LocalResponse": (square_norms.LocalResponse, "kind size alpha beta kappa scaled"),
    "LogSoftmax": (normalization.LogSoftmax, "axis"),
    "Lookup": (nodes.Lookup, ""),
    "MatMul": (nodes.MatMul, "quantization"),
    "NonMaxSuppression": (
        suppression.NonMaxSuppression,
        "iou_threshold max_detections score_threshold min_score candidates_per_class detections_per_class background "
        "min_size image_size inclusive eta soft sigma by_class",
    ),
    "Normalize": (nodes.Normalize, "axis epsilon"),
    "Pad": (nodes.Pad, "pads value mode axes"),
    "Pool": (nodes.Pool, f"kind kernel {_WINDOW} ceil_mode count_include_pad quantization"),
    "PriorBox": (boxes.PriorBox, "min_sizes max_sizes aspect_ratios variances offset flip clip steps image_size"),
    "RNN": (recurrent.RNN, _RECURRENT),
    "ROIAlign": (regions.ROIAlign, "pooled_size spatial_scale sampling_ratio aligned mode quantization"),
    "ROIPooling": (regions.ROIPooling, "pooled_size spatial_scale quantization"),
    "Reduce": (nodes.Reduce, "kind axes keep_dims policy quantization"),
    "Reinterpret": (nodes.Reinterpret, "quantization"),
    "Resize": (
        nodes.Resize,
        "sizes scales axes mode coordinates rounding "
        "antialias cubic_coefficient exclude_outside aspect region border value",
    ),
    "Sample": (sampling.Sample, ""),
    "Scan": (scan.Scan, "kind axis exclusive reverse"),
    "SeparableFilter": (filters.SeparableFilter, "vertical horizontal shift halve border value"),
    "Softmax": (nodes.Softmax, "axis quantization"),
    "SpaceToDepth": (rearranging.SpaceToDepth, "block mode"),
    "StridedSlice": (rearranging.StridedSlice, "starts ends strides begin_mask end_mask shrink_axis_mask"),
    "TFLiteOperator": (TFLiteOperator, "kind options given types"),
    "TopK": (ordering.TopK, "k axis largest dtype"),
    "TransposedConvolution": (nodes.TransposedConvolution, f"{_WINDOW} groups output_padding output_size quantization"),
}

_BY_NODE = {node: operator for operator, (node, _) in OPERATORS.items()}


def has(node: Node) -> bool:
    return type(node) in _BY_NODE


def kind(node: Node) -> str:
    return f"{NAME}.{_BY_NODE[type(node)]}"


def attributes(node: Node) -> dict[str, str]:
    """Every one of them, so that a file does not depend on today's defaults."""
    return {name: encode(getattr(node, name)) for name in OPERATORS[_BY_NODE[type(node)]][1].split()}
