"""A small file that declares much is refused before the memory is spent."""

import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import flowzoo
from flowzoo.flow.budget import allocation_limit
from flowzoo.images.files import read_images

MOST_BYTES = 8 << 20


def peak_of_refusal(read, path, message):
    tracemalloc.start()
    try:
        with pytest.raises(flowzoo.FlowzooError, match=message):
            read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "change"),
    [("maf", {"context": 10**5}), ("images", {"context": 10**5}), ("images", {"shape": [3] * 30})],
)
def test_a_models_codec(tmp_path, name, change):
    flowzoo.load(saved := Path(__file__).parent / f"flow/format1/{name}.safetensors")
    with safe_open(saved, "pt") as file:
        description = json.loads(file.metadata()["flowzoo"])
    description["codec"] |= change
    save_file(load_file(saved), path := tmp_path / "sent", {"flowzoo": json.dumps(description)})
    assert peak_of_refusal(flowzoo.load, path, "larger model than it stores") < MOST_BYTES


@pytest.mark.parametrize(
    "make",
    [lambda: torch.arange(2, 200), lambda: torch.linspace(0, 1, 200), lambda: torch.eye(20)],
)
def test_tensors_made_from_a_size(make):
    with pytest.raises(flowzoo.FlowzooError, match="too large"), allocation_limit(100, "too large"):
        make()


@pytest.mark.parametrize(
    ("arrays", "method", "message"),
    [
        ({"x": ("u1", (10**6, 32, 32))}, zipfile.ZIP_DEFLATED, "times its size"),
        ({"x": ("u1", (0, 8, 8)), "y": ("u1", (0,))}, zipfile.ZIP_BZIP2, "not packed by NumPy"),
        ({"x": ("u1", (99, 8, 8)), "y": ("U9999999", (99,))}, zipfile.ZIP_STORED, "times its size"),
        ({"x": ("f8", (10**7, 32, 32))}, zipfile.ZIP_STORED, "past the limit of 16 GiB"),
        ({"x": ("u1", (1, 9999, 9999))}, zipfile.ZIP_STORED, "Shrink the images"),
    ],
)
def test_an_npz_is_judged_by_its_headers(tmp_path, arrays, method, message):
    with zipfile.ZipFile(path := tmp_path / "sent.npz", "w", method) as archive:
        for key, (kind, shape) in arrays.items():
            with archive.open(f"{key}.npy", "w") as file:
                header = {"descr": kind, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
    assert peak_of_refusal(read_images, path, message) < MOST_BYTES
