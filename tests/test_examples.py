import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from examples import classify
from examples.photo import SAMPLE, as_input, read_photo
from examples.pretrained import EXAMPLES, DownloadError

ROOT = Path(__file__).parents[1]


def checkpoint(name):
    try:
        return EXAMPLES[name].checkpoint()
    except DownloadError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"offline: {error}")


def classify_offline(cache, *arguments):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(cache)}
    command = [sys.executable, "-m", "examples.classify", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.filterwarnings("error:no layer")
@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_pretrained_network_gives_the_logits_of_pytorch(name, target):
    example = EXAMPLES[name]
    network = example.build(checkpoint(name)).finalize(target)
    expected = np.load(ROOT / "tests/data/expected_logits.npz")[name]
    logits = network(as_input(read_photo(SAMPLE), example.crop))
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3 * abs(expected).max(), strict=True)


def test_classify_names_the_cat(capsys):
    checkpoint("resnet18")
    classify.main([])
    *labels, timing = capsys.readouterr().out.splitlines()
    assert len(labels) == 5
    assert "cat" in labels[0]
    assert re.fullmatch(r"resnet18 in float32 on \w+: [\d.]+ ms", timing)


def test_offline_the_error_names_the_option(tmp_path):
    result = classify_offline(tmp_path)
    assert result.returncode == 1
    assert "--weights random" in result.stderr
    assert "Traceback" not in result.stderr


def test_random_weights_work_offline(tmp_path):
    result = classify_offline(tmp_path, "mobilenet_v2", "--weights", "random", "--threads", "1")
    assert result.stdout.count("% ") == 5, result.stderr


def test_local_weights_work_offline(tmp_path):
    result = classify_offline(tmp_path, "mobilenet_v2", "--weights", checkpoint("mobilenet_v2"))
    assert result.stdout.count("class ") == 5, result.stderr


@pytest.mark.parametrize("option", ["--image", "--weights", "--target"])
def test_a_bad_option_is_named(option):
    with pytest.raises(SystemExit, match="nonesuch"):
        classify.main(["mobilenet_v2", "--weights", "random", option, "nonesuch"])


@pytest.mark.parametrize(
    ("mode", "stored", "suffix", "shown"),
    [
        ("1", 1, "png", (255, 255, 255)),
        ("L", 90, "png", (90, 90, 90)),
        ("I;16", 90 * 257, "png", (90, 90, 90)),
        ("P", (10, 20, 30), "gif", (10, 20, 30)),
        ("RGBA", (10, 20, 30, 0), "png", (255, 255, 255)),
        ("LA", (90, 255), "png", (90, 90, 90)),
        ("CMYK", (255, 0, 0, 0), "tiff", (0, 255, 255)),
    ],
)
def test_a_photo_in_any_mode_reads_as_it_is_shown(tmp_path, mode, stored, suffix, shown):
    Image.new(mode, (5, 3), stored).save(tmp_path / f"photo.{suffix}")
    photo = read_photo(tmp_path / f"photo.{suffix}")
    assert photo.getcolors() == [(15, shown)]
    assert as_input(photo, crop=0.875).shape == (1, 3, 224, 224)


def test_a_rotated_photo_is_set_upright(tmp_path):
    upright, exif = read_photo(SAMPLE), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(read_photo(tmp_path / "photo.png"), upright)
