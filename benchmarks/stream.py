"""`ondelet predict RUN -` as another program sees it, beside a warm `Run.predict` of one file.

    python benchmarks/stream.py [RUN FOLDER]

Without arguments it trains on synthetic images. A row's time runs from writing the path to reading the answer.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import width_inputs
from timing import hardware, print_header, print_row

import ondelet

ROWS = 100
PAUSE = 0.02  # seconds between images, so that no thread of one way still spins during the other


def milliseconds(work, path):
    time.sleep(PAUSE)
    start = time.perf_counter()
    work(path)
    return 1e3 * (time.perf_counter() - start)


def compare(run_folder, images):
    paths = [path for path in sorted(Path(images).rglob("*")) if path.is_file()][:ROWS]
    run = ondelet.load(run_folder)
    run.predict(paths[0])
    command = [sys.executable, "-m", "ondelet", "predict", run_folder, "-"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        server.stdout.readline()  # the header comes when it is ready
        ready = time.perf_counter() - start

        def ask(path):
            print(path, file=server.stdin, flush=True)
            answers.append(server.stdout.readline())

        answers = []
        pairs = [(milliseconds(ask, path), milliseconds(run.predict, path)) for path in paths]
    assert [answer.split(",")[1] for answer in answers] == run.predict(paths)
    streamed, direct = zip(*pairs, strict=True)
    times = statistics.median(direct), statistics.median(streamed), max(streamed), streamed[0]
    print(hardware())
    print_header("Ready after, s", "Run.predict, ms", "A row, ms", "Slowest row, ms", "First row, ms")
    print_row(f"{ready:.1f}", *(f"{each:.1f}" for each in times))


def main():
    if sys.argv[1:]:
        compare(*sys.argv[1:])
        return
    with tempfile.TemporaryDirectory() as folder:
        images = width_inputs.folder(Path(folder, "images"), 1)
        ondelet.train(images, Path(folder, "run"))
        compare(Path(folder, "run"), images)


if __name__ == "__main__":
    main()
