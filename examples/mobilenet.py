"""MobileNetV2 (Sandler et al., 2018), with the weight names of timm."""

from graphdsl import ActivationLayer, EltwiseLayer, IdentityLayer, InputLayer, LambdaLayer, Layer, Stream
from graphdsl.weights import WeightSource

from .blocks import classifier, conv_bn

relu6 = ActivationLayer("relu6")


def separable(name: str, channels: int, filters: int) -> Layer:
    return (
        conv_bn(f"{name}.conv_dw", f"{name}.bn1", channels, 3, groups=channels) << relu6
        << conv_bn(f"{name}.conv_pw", f"{name}.bn2", filters, 1)
    )  # fmt: skip


def inverted_residual(name: str, filters: int, stride: int, expansion: int = 6) -> Layer:
    """Expands, filters each channel and projects back, then adds the input if it has the same shape."""

    def block(x: Stream) -> Stream:
        channels = x.shape[1]
        wide = expansion * channels
        branch = (
            conv_bn(f"{name}.conv_pw", f"{name}.bn1", wide, 1) << relu6
            << conv_bn(f"{name}.conv_dw", f"{name}.bn2", wide, 3, stride, groups=wide) << relu6
            << conv_bn(f"{name}.conv_pwl", f"{name}.bn3", filters, 1)
        )  # fmt: skip
        keeps_shape = stride == 1 and channels == filters
        return x << (EltwiseLayer(branch, IdentityLayer(), "add") if keeps_shape else branch)

    return LambdaLayer(block)


def stage(name: str, depth: int, filters: int, stride: int) -> list[Layer]:
    return [inverted_residual(f"{name}.{index}", filters, stride if index == 0 else 1) for index in range(depth)]


def mobilenet_v2(weights: WeightSource, batch: int = 1) -> Stream:
    return (
        Stream("mobilenet_v2", weights)
        << InputLayer((batch, 3, 224, 224), name="image")
        << conv_bn("conv_stem", "bn1", 32, 3, stride=2) << relu6
        << separable("blocks.0.0", channels=32, filters=16)
        << stage("blocks.1", depth=2, filters=24, stride=2)
        << stage("blocks.2", depth=3, filters=32, stride=2)
        << stage("blocks.3", depth=4, filters=64, stride=2)
        << stage("blocks.4", depth=3, filters=96, stride=1)
        << stage("blocks.5", depth=3, filters=160, stride=2)
        << stage("blocks.6", depth=1, filters=320, stride=1)
        << conv_bn("conv_head", "bn2", 1280, 1) << relu6
        << classifier("classifier")
    )  # fmt: skip
