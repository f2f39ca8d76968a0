"""Test and benchmark ondelet on a CUDA device, in under eight minutes: python benchmarks/gpu/run.py

It needs neither a network nor an installed ondelet. Each section is a process with its own timeout and log, so a crash
or a hang loses only the rest of that section.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SAMPLE_DATA = ROOT / "src" / "ondelet" / "data" / "sample" / "fashion-mnist.npz"


class Section(NamedTuple):
    name: str
    command: list[str]
    timeout: float  # seconds
    is_timed: bool  # a section that measures time runs alone; the others run concurrently


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", type=Path, help="a directory of wheels to install into a temporary directory")
    parser.add_argument("--data", type=Path, default=SAMPLE_DATA, help="an .npz with train and test splits")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="the directory for the logs")
    parser.add_argument("--sections", nargs="+", help="run only these")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a trial on tiny inputs")
    return parser.parse_args()


def list_sections(data, device):
    def build_script_command(name, *arguments):
        return [sys.executable, str(Path(__file__).with_name(name)), "--device", device, *arguments]

    pytest = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider"]
    workers = ["-n", str(max(1, os.cpu_count() // 2))]
    cuda_tests = ["tests/gpu", "tests/scattering", "-k", "cuda or gpu" if device == "cuda" else "test_empty_batch"]
    # The caching allocator would hide an overrun inside one of its large blocks.
    sanitizer = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--error-exitcode", "1"]
    kernel_command = build_script_command("kernels.py")
    return [
        Section("tests", [*pytest, *workers, *cuda_tests], 170, False),
        Section("sanitizer", [*sanitizer, *kernel_command] if device == "cuda" else kernel_command, 170, False),
        Section("training", build_script_command("training.py", "--data", str(data.resolve())), 170, False),
        Section("layers", build_script_command("layers.py"), 140, True),
        Section("profile", build_script_command("kernel_profile.py"), 40, True),
        Section("sweep", build_script_command("sweep.py"), 100, True),
    ]


def install_wheels(wheel_directory, target):
    wheels = sorted(wheel_directory.glob("*.whl"))
    if not wheels:
        sys.exit(f"--wheels {wheel_directory} contains no .whl file.")
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *wheels], check=True)


def run_section(section, environment, output_directory):
    """Return whether the section passed. Its output is written to its log as it is produced."""
    start = time.monotonic()
    with (output_directory / f"{section.name}.log").open("w") as log:
        streams = {"stdout": log, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(section.command, cwd=ROOT, env=environment, start_new_session=True, **streams)
        try:
            exit_code = process.wait(section.timeout)
            status = f"FAILED with exit code {exit_code}" if exit_code else "passed"
        except subprocess.TimeoutExpired:
            status = "TIMED OUT"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its children too, which would keep the device busy
    line = f"{section.name}: {status} after {time.monotonic() - start:.0f} s"
    print(line, flush=True)
    with (output_directory / "summary.log").open("a") as summary:
        print(line, file=summary)
    return status == "passed"


def main():
    arguments = parse_arguments()
    sections = {section.name: section for section in list_sections(arguments.data, arguments.device)}
    if unknown := set(arguments.sections or ()) - set(sections):
        sys.exit(f"--sections {' '.join(unknown)} is unknown; use any of {' '.join(sections)}.")
    if arguments.device == "cuda" and not shutil.which("nvidia-smi"):
        sys.exit("No NVIDIA driver was found. To try the sections on the CPU, pass --device cpu (make gpu DEVICE=cpu).")
    selected = [sections[name] for name in arguments.sections or sections]
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "summary.log").unlink(missing_ok=True)

    with tempfile.TemporaryDirectory() as site_directory:
        if arguments.wheels:
            install_wheels(arguments.wheels, site_directory)
        import_path = os.pathsep.join([str(ROOT / "src"), str(ROOT / "benchmarks"), site_directory])
        environment = os.environ | {"PYTHONPATH": import_path, "PYTHONUNBUFFERED": "1"}
        environment["TRITON_INTERPRET"] = "1" if arguments.device == "cpu" else "0"
        shared_environment = environment | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
        untimed = [section for section in selected if not section.is_timed]
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(lambda section: run_section(section, shared_environment, arguments.out), untimed))
        results += [run_section(section, environment, arguments.out) for section in selected if section.is_timed]
    print(f"The logs are in {arguments.out}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
