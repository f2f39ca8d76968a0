"""Time and peak memory of every command and public class, on a usual input and on ten times as much.

    python benchmarks/width.py [--list] [--cpu-time] [--] [TEXT ...]

Only the rows whose names hold a TEXT run, each in a process of its own. A command's time includes its imports, and
compiling any kernel that is not cached. A Python call's time is the median of its calls after the first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from string import Template

import width_inputs
from timing import hardware, print_header, print_row

# $NAME is an input that width_inputs.py writes, or one of these runs.
RUNS = {
    "run": ("train $folder", False),  # whether it follows the scale
    "grown_run": ("train $folder", True),
    "flaw_run": ("train $flawed --normal good", True),
}
SCRATCH = "--out scratch --overwrite"
COMMANDS = {
    "train": f"train $folder {SCRATCH}",
    "train, as many more classes": f"train $classes {SCRATCH}",
    "train --model scat-cnn": f"train $folder {SCRATCH} --model scat-cnn --epochs 2",
    "train --model wavelet-cnn": f"train $folder {SCRATCH} --model wavelet-cnn --epochs 2",
    "train --backbone": f"train $few {SCRATCH} --backbone dinov2",
    "train --normal": f"train $folder {SCRATCH} --normal 0",
    "train --normal, full resolution": f"train $flawed {SCRATCH} --normal good",
    "train --dry-run, masks": "train $masks --dry-run",
    "train --dry-run, CSV": "train $csv_table --dry-run",
    "train --dry-run, JSON lines": "train $jsonl_table --dry-run",
    "train --dry-run, xlsx": "train $xlsx_table --dry-run",
    "train --dry-run, retakes": "train $retakes --dry-run",
    "train --dry-run, TIFF": "train $tiffs --dry-run",
    "train --dry-run, DICOM": "train $dicoms --dry-run",
    "evaluate": "evaluate $run $unseen",
    "evaluate --report": "evaluate $run $unseen --report scratch.html --overwrite",
    "predict": "predict $run $unseen",
    "predict --probabilities": "predict $run $unseen --probabilities",
    "predict --maps": "predict $run $unseen --maps maps",
    "predict --maps, full resolution": "predict $flaw_run $flawed --maps maps",
    "features": "features $folder --out scratch.npz --overwrite",
    "analyze": "analyze $run $unseen --out scratch.png --overwrite",
    "export": "export $grown_run --out scratch.pt2 --overwrite",
    "reproduce": "reproduce multipath-cifar10 --data $folder --epochs 2 --repeats 1",
    "reconstruct, as many more pixels": "reconstruct $few/0/0.jpg -J 3 --max-order 2 --steps 100 --size $side",
    "info": "info $grown_run",
}
LOAD, LOAD_FLAWS = "run = ondelet.load('$run')", "run = ondelet.load('$flaw_run')"
WORKFLOWS = {
    "ondelet.train": ("", "ondelet.train('$folder')"),
    "ondelet.train, backbone": ("", "ondelet.train('$few', backbone='dinov2')"),
    "ondelet.train, normal": ("", "ondelet.train('$folder', normal='0')"),
    "ondelet.train, normal, full resolution": ("", "ondelet.train('$flawed', normal='good')"),
    "ondelet.train, dry_run, masks": ("", "ondelet.train('$masks', dry_run=True)"),
    "ondelet.train, dry_run, CSV": ("", "ondelet.train('$csv_table', dry_run=True)"),
    "ondelet.train, dry_run, JSON lines": ("", "ondelet.train('$jsonl_table', dry_run=True)"),
    "ondelet.train, dry_run, xlsx": ("", "ondelet.train('$xlsx_table', dry_run=True)"),
    "ondelet.train, dry_run, retakes": ("", "ondelet.train('$retakes', dry_run=True)"),
    "ondelet.train, dry_run, TIFF": ("", "ondelet.train('$tiffs', dry_run=True)"),
    "ondelet.train, dry_run, DICOM": ("", "ondelet.train('$dicoms', dry_run=True)"),
    "Run.evaluate": (LOAD, "run.evaluate('$unseen').summary()"),
    "Run.evaluate, report": (LOAD, "run.evaluate('$unseen', report='scratch.html', overwrite=True)"),
    "Run.predict_proba": (LOAD, "run.predict_proba('$unseen')"),
    "Run.classify": (LOAD, "list(run.classify('$unseen'))"),
    "Run.classify, without unfamiliar": (f"{LOAD}; run.familiarity = None", "list(run.classify('$unseen'))"),
    "Run.classify, full resolution": (LOAD_FLAWS, "list(run.classify('$flawed'))"),
    "Run.explain": (LOAD, "[each.overlay().size for each in run.explain('$unseen')]"),
    "Run.explain, full resolution": (LOAD_FLAWS, "[each.overlay().size for each in run.explain('$flawed')]"),
    "write_features": ("", "ondelet.write_features('$folder', 'scratch.npz', ondelet.Scattering2D(3), overwrite=True)"),
}
BOTH_WAYS = "layer(x).sum().backward()"
LAYERS = {
    "Scattering2D": ("layer = ondelet.Scattering2D(3)", BOTH_WAYS),
    "Scattering2D, as many more pixels": ("layer = ondelet.Scattering2D(3); x = large", BOTH_WAYS),
    "LearnableScattering2D": ("layer = ondelet.LearnableScattering2D(2); x = x[: len(x) // 4].detach()", BOTH_WAYS),
    "NormalizeByParent, RotationPool, LogScattering": (
        "S = ondelet.Scattering2D(3); x = S(x).detach().requires_grad_(); pool = ondelet.RotationPool(S);"
        "layer = torch.nn.Sequential(ondelet.NormalizeByParent(S), pool, ondelet.LogScattering(pool))",
        BOTH_WAYS,
    ),
    "torch.log1p, of the same coefficients": (
        "layer, x = torch.log1p, ondelet.Scattering2D(3)(x).detach().requires_grad_()",
        BOTH_WAYS,
    ),
    "torch.log1p, of the images": ("layer = torch.log1p", BOTH_WAYS),
    "WaveletNeuron": ("layer = ondelet.WaveletNeuron()", BOTH_WAYS),
    "WaveletNeuron, as many more pixels": ("layer = ondelet.WaveletNeuron(); x = large", BOTH_WAYS),
    "WaveletNeuron.inverse": ("N = ondelet.WaveletNeuron(); layer, x = N.inverse, N(x).detach()", BOTH_WAYS),
    "WaveletPacket": ("layer = ondelet.WaveletPacket(3)", BOTH_WAYS),
    "WaveletPyramid": ("layer = lambda x, P=ondelet.WaveletPyramid(3): P(x)[0]", BOTH_WAYS),
    "numpy.Scattering2D": ("layer = ondelet.numpy.Scattering2D(3)", "layer(x.detach().numpy())"),
    "ScatteringTransformer": (
        "layer = ondelet.sklearn.ScatteringTransformer(3)",
        "layer.fit_transform(x.detach().numpy())",
    ),
    "ScatteringClassifier": (
        "layer = ondelet.sklearn.ScatteringClassifier()",
        "layer.fit(x.detach().numpy(), torch.arange(len(x)) % 4).predict(x.detach().numpy())",
    ),
    "Scattering1D": ("layer = ondelet.Scattering1D(7, Q=10); x = signals", BOTH_WAYS),
    "Scattering1D, as much longer": ("layer = ondelet.Scattering1D(7, Q=10); x = signals.flatten()", BOTH_WAYS),
    "numpy.Scattering1D": ("layer = ondelet.numpy.Scattering1D(7, Q=10)", "layer(signals.detach().numpy())"),
    "sklearn.Scattering1D": (
        "layer = ondelet.sklearn.Scattering1D(7, signals.shape[1], Q=10)",
        "layer.transform(signals.detach().numpy())",
    ),
    "sklearn.Scattering2D": (
        "layer = ondelet.sklearn.Scattering2D(3, x.shape[2:])",
        "layer.transform(x.detach().flatten(0, 1).flatten(1).numpy())",
    ),
    "HarmonicScattering3D": ("layer = ondelet.HarmonicScattering3D(2, volumes.shape[1:], L=2)", "layer(volumes)"),
    "HarmonicScattering3D, as many more voxels": (
        "x = torch.rand(2, *(round(side * $scale ** (1 / 3)) for side in volumes.shape[1:]));"
        "layer = ondelet.HarmonicScattering3D(2, x.shape[1:], L=2)",
        "layer(x)",
    ),
    "numpy.HarmonicScattering3D": (
        "layer = ondelet.numpy.HarmonicScattering3D(2, volumes.shape[1:], L=2)",
        "layer(volumes.numpy())",
    ),
}
TENSORS = f"""
x = torch.rand(40 * $scale, 3, *{width_inputs.SIZE}, requires_grad=True)
large = torch.rand(1, 3, *(round(side * 6 * $scale ** 0.5) for side in {width_inputs.SIZE}), requires_grad=True)
signals = torch.rand(12 * $scale, 5000, requires_grad=True)
volumes = torch.rand(2 * $scale, 22, 30, 26)
"""
CALLS = WORKFLOWS | {name: (TENSORS + setup, call) for name, (setup, call) in LAYERS.items()}
PROGRAM = """
import statistics, time, timeit, torch, ondelet
{setup}
timer = timeit.Timer(lambda: {call}, "import gc; gc.enable()", time.{clock})
print(statistics.median(timer.repeat(1 if timer.timeit(1) > 1 else 3, 1)))
"""


def fill_in(text, scale):
    template = Template(text)
    return template.substitute({name: make_input(name, scale) for name in template.get_identifiers()})


@cache
def make_input(name, scale):
    numbers, path = {"scale": scale, "side": round(90 * scale**0.5)}, Path(f"{name}-{scale}")
    if name in numbers:
        return numbers[name]
    if name not in RUNS:
        return getattr(width_inputs, name)(path, scale)
    command, follows_scale = RUNS[name]
    if scale > 1 and not follows_scale:
        return make_input(name, 1)
    measure("-m", "ondelet", *fill_in(command, scale).split(), "--out", path)
    return path


def measure(*arguments):
    """Wall seconds, processor seconds, peak MiB and the output."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    assert status == 0, text
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, usage.ru_utime + usage.ru_stime, peak, text


def run(name, scale, cpu_time):
    if name in COMMANDS:
        wall, processor, memory, _ = measure("-m", "ondelet", *fill_in(COMMANDS[name], scale).split())
        return processor if cpu_time else wall, memory
    setup, call = CALLS[name]
    program = PROGRAM.format(setup=setup, call=call, clock="process_time" if cpu_time else "perf_counter")
    *_, memory, text = measure("-c", fill_in(program, scale))
    return float(text.split()[-1]), memory


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "texts", nargs="*", metavar="TEXT", default=[""], help="part of a name; end it with $ to fix its end"
    )
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument("--cpu-time", action="store_true", help="count processor seconds, for a machine in use")
    options = parser.parse_args()
    names = [name for name in COMMANDS | CALLS if any(text in f"{name}$" for text in options.texts)]
    if options.list:
        print(*names, sep="\n")
        return
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print_header("Work", "Usual, s", "Ten times, s", "Growth", "Usual, MiB", "Ten times, MiB")
        for name in names:
            (usual, larger), memory = zip(*(run(name, scale, options.cpu_time) for scale in (1, 10)), strict=True)
            print_row(
                name, f"{usual:.3g}", f"{larger:.3g}", f"{larger / usual:.1f}×", *(f"{mib:,.0f}" for mib in memory)
            )


if __name__ == "__main__":
    main()
