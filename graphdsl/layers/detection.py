"""The layers of detectors. Each is its node, with the inputs after the tail named as operands."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from graphdsl.nodes.boxes import BoundingBoxTransform, PriorBox
from graphdsl.nodes.detection import (
    BoxWithNonMaximaSuppressionLimit,
    DetectionOutput,
    DetectionPostProcess,
    GenerateProposals,
)
from graphdsl.nodes.regions import ROIAlign, ROIPooling
from graphdsl.nodes.suppression import NonMaxSuppression

from .base import Layer, node_class
from .joins import JoinOperand, resolve

if TYPE_CHECKING:
    from graphdsl.stream import Stream


class _WithOperands(Layer):
    def apply(self, stream: Stream, name: str) -> None:
        """The fields that a layer adds to its node's are the further inputs. Arrays among them become float32."""
        node = node_class(type(self))
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        parameters = {field.name: given.pop(field.name) for field in fields(node)}
        operands = [resolve(stream, [each])[0] for each in given.values() if each is not None]
        stream.add(node(**parameters | {"name": name}), stream.tail, *operands)


@dataclass(frozen=True, eq=False)
class PriorBoxLayer(_WithOperands, PriorBox):
    """The tail is the feature map. `image` is a stream that ends in the image, unless `image_size` is given."""

    image: JoinOperand | None = None


@dataclass(frozen=True, eq=False)
class DetectionOutputLayer(_WithOperands, DetectionOutput):
    """The tail holds the locations."""

    scores: JoinOperand
    priors: JoinOperand


@dataclass(frozen=True, eq=False)
class DetectionPostProcessLayer(_WithOperands, DetectionPostProcess):
    """The tail holds the encodings."""

    scores: JoinOperand
    anchors: JoinOperand


@dataclass(frozen=True, eq=False)
class BoundingBoxTransformLayer(_WithOperands, BoundingBoxTransform):
    """The tail holds the boxes."""

    deltas: JoinOperand


@dataclass(frozen=True, eq=False)
class GenerateProposalsLayer(_WithOperands, GenerateProposals):
    """The tail holds the scores."""

    deltas: JoinOperand
    anchors: JoinOperand


@dataclass(frozen=True, eq=False)
class BoxWithNonMaximaSuppressionLimitLayer(_WithOperands, BoxWithNonMaximaSuppressionLimit):
    """The tail holds the scores."""

    boxes: JoinOperand
    counts: JoinOperand | None = None


@dataclass(frozen=True, eq=False)
class NonMaxSuppressionLayer(_WithOperands, NonMaxSuppression):
    """The tail holds the boxes."""

    scores: JoinOperand


@dataclass(frozen=True, eq=False)
class ROIAlignLayer(_WithOperands, ROIAlign):
    """The tail holds the images."""

    regions: JoinOperand


@dataclass(frozen=True, eq=False)
class ROIPoolingLayer(_WithOperands, ROIPooling):
    """The tail holds the images."""

    regions: JoinOperand
