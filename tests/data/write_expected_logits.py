"""Writes the logits that PyTorch gives for the sample photo, through timm's own preprocessing and networks."""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
}
HERE = Path(__file__).resolve().parent


@torch.no_grad()
def logits(repository):
    network = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return network(prepare(Image.open(HERE.parents[1] / "examples/cat.jpg"))[None]).numpy()


if __name__ == "__main__":
    np.savez(HERE / "expected_logits.npz", **{name: logits(repository) for name, repository in REPOSITORIES.items()})
