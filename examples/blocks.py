"""Blocks that the example networks share. A block is a function that returns layers."""

from graphdsl import (
    BatchNormalizationLayer,
    ConvolutionLayer,
    FlattenLayer,
    FullyConnectedLayer,
    Layer,
    OutputLayer,
    PoolingLayer,
)


def conv_bn(conv: str, norm: str, filters: int, kernel: int, stride: int = 1, groups: int = 1) -> Layer:
    """A convolution and a batch normalisation, which read the weights called `conv` and `norm`."""
    convolution = ConvolutionLayer(filters, kernel, stride, padding=kernel // 2, groups=groups, bias=False, name=conv)
    return convolution << BatchNormalizationLayer(name=norm)


def classifier(name: str, classes: int = 1000) -> Layer:
    """Averages each channel over the image, and gives every class a score."""
    return (
        PoolingLayer("avg") << FlattenLayer() << FullyConnectedLayer(classes, name=name) << OutputLayer(name="logits")
    )
