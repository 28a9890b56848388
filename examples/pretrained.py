"""The example networks by name, with their ImageNet checkpoints and labels from huggingface.co."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from graphdsl import Stream, WeightError

from .mobilenet import mobilenet_v2
from .resnet import resnet18, resnet50


class Example(NamedTuple):
    build: Callable[..., Stream]
    repository: str
    crop: float
    """The share of a photo's shorter side that the checkpoint was evaluated on."""

    def checkpoint(self) -> Path:
        return download(self.repository, "model.safetensors")


EXAMPLES = {
    "resnet18": Example(resnet18, "timm/resnet18.a1_in1k", crop=0.95),
    "resnet50": Example(resnet50, "timm/resnet50.a1_in1k", crop=0.95),
    "mobilenet_v2": Example(mobilenet_v2, "timm/mobilenetv2_100.ra_in1k", crop=0.875),
}


class DownloadError(WeightError):
    """A file that is neither in the local cache nor within reach."""


def download(repository: str, filename: str) -> Path:
    """A file from the hub, or from its local cache after the first time."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # local weights do without the package

    cached = try_to_load_from_cache(repository, filename)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, filename))
    except Exception as error:  # the hub lets through the errors of whichever HTTP client it uses
        raise DownloadError(f"cannot download {filename} of {repository} from huggingface.co: {error}") from error


def imagenet_labels() -> dict[int, str]:
    """The name of each class. timm's repositories have none, so they come from another ImageNet model's."""
    config = json.loads(download("microsoft/resnet-50", "config.json").read_bytes())
    return {int(index): label for index, label in config["id2label"].items()}
