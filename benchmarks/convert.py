"""Converts the benchmark's ONNX files for ncnn and LiteRT. Needs the programs pnnx and onnx2tf (2.x) on the PATH."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .models import TINY_LAYER, Model, add_model_options, chosen_models


def convert(model: Model, command: list[str], results: dict[str, str]) -> bool:
    """Runs a converter on a scratch copy, as both litter and may edit their input, and keeps `results` by suffix."""
    if all(model.file(suffix).exists() for suffix in results):
        return True
    with TemporaryDirectory() as scratch:
        try:
            shutil.copy(model.file(".onnx"), Path(scratch, "model.onnx"))
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True)
            for suffix, result in results.items():
                shutil.move(Path(scratch, result), model.file(suffix))
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{model}: {error}\n{getattr(error, 'stderr', '')[-1000:]}", file=sys.stderr)
            return False
    print(f"{model}: converted by {command[0]}", flush=True)
    return True


def for_ncnn(model: Model) -> bool:
    results = {suffix: f"model{suffix}" for suffix in (".ncnn.param", ".ncnn.bin")}
    return convert(model.single(), ["pnnx", "model.onnx", "fp16=0"], results)


def for_litert(model: Model) -> bool:
    return convert(model, ["onnx2tf", "-i", "model.onnx", "-o", "."], {".tflite": "model_float32.tflite"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser, default=["tuned", "held-out", TINY_LAYER])
    models = chosen_models(parser.parse_args())
    converted = [converter(model) for model in models for converter in (for_ncnn, for_litert)]
    sys.exit(not all(converted))


if __name__ == "__main__":
    main()
