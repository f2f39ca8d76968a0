"""Input past a stated limit is refused by name, in a process that has too little memory to try it."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tifffile
from numpy.lib import format as npy
from pictures import write_folder, write_png_claiming

PROGRAM = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
import torch
torch.set_num_threads(2)  # the cap counts each thread's stack
from ondelet.cli import main
def outcome(command):
    sys.argv = ["ondelet", *command.split()]
    try:
        main()
    except SystemExit as stop:
        return str(stop.code)
print(json.dumps({command: outcome(command) for command in sys.argv[1:]}))
"""
REFUSALS = {
    "features huge.png --out f.npz": "limit of 170,000,000 pixels",
    "features huge.tif --out f.npz": "limit of 170,000,000 pixels",
    "features bands.tif --out f.npz": "512 channels",
    "train huge.npz --out run": "limit of 64 GiB",
    "train many.npz --out run": "20,000,000 images",
    "features good --size 9000 --out f.npz": "limit of 67,108,864 pixels",
    "features good -J 4 -L 200 --out f.npz": "limit of 100,000",
    "reconstruct good/down/2.png --size 50000": "limit of 67,108,864 pixels",
    "reproduce cifar10-fc --data good --per-class 1 --size 50000": "limit of 67,108,864 pixels",
    "train good --model scat-fc --option width=50 --per-class 1 --out run": "not enough memory",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_refusals_under_a_memory_cap(tmp_path):
    write_folder(tmp_path / "good", 2)
    write_png_claiming(tmp_path / "huge.png", 90_000)
    tifffile.imwrite(tmp_path / "huge.tif", np.zeros((1, 1), np.float32), metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(60_000)
    tifffile.imwrite(tmp_path / "bands.tif", np.zeros((4, 4, 600), np.uint8), photometric=1, planarconfig="contig")
    for name, shape in {"huge": (10**6, 512, 512), "many": (10**9, 2, 2)}.items():
        with zipfile.ZipFile(tmp_path / f"{name}.npz", "w") as archive:
            with archive.open("x.npy", "w") as member:
                npy.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": shape})
            with archive.open("y.npy", "w") as member:
                npy.write_array(member, np.arange(2))

    before = sorted(tmp_path.iterdir())
    done = subprocess.run([sys.executable, "-c", PROGRAM, *REFUSALS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    assert {command: messages[command] for command, words in REFUSALS.items() if words not in messages[command]} == {}
    assert sorted(tmp_path.iterdir()) == before
