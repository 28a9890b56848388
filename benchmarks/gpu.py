"""Times the "opencl" target beside PyTorch + cuDNN replayed as a CUDA graph. Needs torch, torchvision and timm."""

import argparse
import copy
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl.array as cl_array
import timm
import torch
from torch.fx.experimental.optimization import fuse

import graphdsl
from examples.networks.vit import vit
from graphdsl.backends.opencl import Tuner

from .export import architecture, export, randomize
from .models import Model

MODELS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0")
TRANSFORMER = "vit"
ROUNDS, SECONDS_PER_ROUND = 5, 0.04

_TRANSFORMER_KEYS = {
    "^cls_token": "vit.embeddings.cls_token",
    "^pos_embed": "vit.embeddings.position_embeddings",
    "^patch_embed.proj": "vit.embeddings.patch_embeddings.projection",
    "^blocks": "vit.encoder.layer",
    "norm1": "layernorm_before",
    "attn.qkv": "attention.attention.qkv",
    "attn.proj": "attention.output.dense",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
    "^norm": "vit.layernorm",
    "^head": "classifier",
}

Call = Callable[[], object]


def milliseconds(calls: dict[str, Call]) -> dict[str, float]:
    """The median time of one call that ends with the device idle. The contenders take turns."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            deadline = time.perf_counter() + SECONDS_PER_ROUND
            while (start := time.perf_counter()) < deadline:
                call()
                samples[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(times) for name, times in samples.items()}


@torch.no_grad()
def cuda_graph(
    network: torch.nn.Module, images: torch.Tensor, layout: torch.memory_format
) -> Callable[[], torch.Tensor]:
    network = copy.deepcopy(network).to("cuda", images.dtype, memory_format=layout)
    images = images.to("cuda", memory_format=layout)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            network(images)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scores = network(images)

    def replay(_kept_alive: object = (network, images)) -> torch.Tensor:
        graph.replay()
        torch.cuda.synchronize()
        return scores

    return replay


def _classifier(model: Model) -> tuple[torch.nn.Module, graphdsl.Stream]:
    if not model.file(".onnx").exists():
        export(model)
    torch.manual_seed(0)  # the weights of the exported file
    network = architecture(model.name)
    randomize(network, model.input_shape[1:])
    return network, graphdsl.load(model.file(".onnx"))


def _transformer(model: Model) -> tuple[torch.nn.Module, graphdsl.Stream]:
    """timm's ViT-B/16, and the example's with the same weights."""
    torch.manual_seed(0)
    network = timm.create_model("vit_base_patch16_224", norm_layer=partial(torch.nn.LayerNorm, eps=1e-12))
    randomize(network, model.input_shape[1:])
    weights = {}
    for key, tensor in network.state_dict().items():
        for theirs, ours in _TRANSFORMER_KEYS.items():
            key = re.sub(theirs, ours, key)
        parts = ("query", "key", "value") if "qkv" in key else ("",)
        weights |= {key.replace("qkv", p): x.numpy() for p, x in zip(parts, tensor.chunk(len(parts)), strict=True)}
    return network, vit(weights, model.batch)


def measure(model: Model, precision: str, tuner: Tuner) -> dict[str, float]:
    network, stream = _transformer(model) if model.name == TRANSFORMER else _classifier(model)
    images = torch.randn(model.input_shape)
    with torch.no_grad():
        expected = copy.deepcopy(network).double().cuda()(images.double().cuda()).cpu().numpy()
    folded, typed = network if model.name == TRANSFORMER else fuse(network), images.to(getattr(torch, precision))
    replays = [cuda_graph(folded, typed, layout) for layout in (torch.contiguous_format, torch.channels_last)]

    untuned = stream.finalize("opencl", precision=precision)
    tuned = stream.finalize("opencl", precision=precision, tuner=tuner) if tuner.mode or len(tuner) else untuned

    on_host = images.numpy()
    on_device = cl_array.to_device(tuned.queue, on_host)
    times = milliseconds(
        {
            "planar": replays[0],
            "channels_last": replays[1],
            "untuned": lambda: untuned(on_device),
            "tuned": lambda: tuned(on_device),
            "numpy": lambda: tuned(on_host),
        }
    )

    def error(*results: np.ndarray) -> float:
        return float(np.max(np.abs(np.array(results) - expected)) / np.abs(expected).max())

    return {
        "cudnn": min(times.pop("planar"), times.pop("channels_last")),
        **times,
        "error": error(untuned(on_host), tuned(on_device).get()),
        "cudnn_error": error(*(replay().cpu().numpy() for replay in replays)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"torchvision's names, or {TRANSFORMER}")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--precisions", nargs="+", default=["float32", "float16"])
    parser.add_argument("--mode", help="the tuner's mode; without one, nothing is tuned")
    parser.add_argument("--tuner", type=Path, help="a tuner file to start from, and to save to")
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the model files are")
    options = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    options.folder.mkdir(parents=True, exist_ok=True)
    tuner = Tuner(options.mode, progress=False)
    if options.tuner and options.tuner.exists():
        tuner.load(options.tuner)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, milliseconds")
    for precision in options.precisions:
        print(
            f"\n| {precision} | Batch | cuDNN | Untuned | Tuned | NumPy to NumPy | Speed-up | Error | cuDNN's error |"
        )
        print("|---" * 9 + "|")
        rows = []
        for model in (Model(name, batch, options.folder) for name in options.models for batch in options.batches):
            rows.append(row := measure(model, precision, tuner))
            cells = [f"{row[kind]:.3f}" for kind in ("cudnn", "untuned", "tuned", "numpy")]
            cells += [f"{row['cudnn'] / row['tuned']:.2f}x", f"{row['error']:.0e}", f"{row['cudnn_error']:.0e}"]
            print(f"| {model.name} | {model.batch} | {' | '.join(cells)} |", flush=True)
            if options.tuner:
                tuner.save(options.tuner)
        for kind in "untuned", "tuned":
            print(f"Geometric mean, {kind}: {statistics.geometric_mean(r['cudnn'] / r[kind] for r in rows):.2f}x")


if __name__ == "__main__":
    main()
