"""ResNet-18 and ResNet-50 (He et al., 2015), with the weight names of timm and torchvision."""

from collections.abc import Callable, Sequence

from graphdsl import ActivationLayer, EltwiseLayer, IdentityLayer, InputLayer, LambdaLayer, Layer, PoolingLayer, Stream
from graphdsl.weights import WeightSource

from .blocks import classifier, conv_bn

Block = Callable[[str, int, int], Layer]
relu = ActivationLayer("relu")


def residual(name: str, branch: Layer, filters: int, stride: int) -> Layer:
    """Adds `branch` to its own input, through a 1x1 projection where their shapes differ."""
    projection = conv_bn(f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, stride)

    def join(x: Stream) -> Stream:
        shortcut = IdentityLayer() if stride == 1 and x.shape[1] == filters else projection
        return x << EltwiseLayer(branch, shortcut, "add") << relu

    return LambdaLayer(join)


def basic_block(name: str, width: int, stride: int) -> Layer:
    branch = (
        conv_bn(f"{name}.conv1", f"{name}.bn1", width, 3, stride) << relu
        << conv_bn(f"{name}.conv2", f"{name}.bn2", width, 3)
    )  # fmt: skip
    return residual(name, branch, width, stride)


def bottleneck(name: str, width: int, stride: int) -> Layer:
    branch = (
        conv_bn(f"{name}.conv1", f"{name}.bn1", width, 1) << relu
        << conv_bn(f"{name}.conv2", f"{name}.bn2", width, 3, stride) << relu
        << conv_bn(f"{name}.conv3", f"{name}.bn3", 4 * width, 1)
    )  # fmt: skip
    return residual(name, branch, 4 * width, stride)


def stage(name: str, block: Block, depth: int, width: int, stride: int) -> list[Layer]:
    return [block(f"{name}.{index}", width, stride if index == 0 else 1) for index in range(depth)]


def resnet(name: str, block: Block, depths: Sequence[int], weights: WeightSource, batch: int) -> Stream:
    return (
        Stream(name, weights)
        << InputLayer((batch, 3, 224, 224), name="image")
        << conv_bn("conv1", "bn1", 64, 7, stride=2) << relu
        << PoolingLayer("max", 3, stride=2, padding=1)
        << stage("layer1", block, depths[0], width=64, stride=1)
        << stage("layer2", block, depths[1], width=128, stride=2)
        << stage("layer3", block, depths[2], width=256, stride=2)
        << stage("layer4", block, depths[3], width=512, stride=2)
        << classifier("fc")
    )  # fmt: skip


def resnet18(weights: WeightSource, batch: int = 1) -> Stream:
    return resnet("resnet18", basic_block, (2, 2, 2, 2), weights, batch)


def resnet50(weights: WeightSource, batch: int = 1) -> Stream:
    return resnet("resnet50", bottleneck, (3, 4, 6, 3), weights, batch)
