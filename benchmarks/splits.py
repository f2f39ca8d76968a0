"""How close the score that `train` prints is to the accuracy on images from elsewhere.

    python benchmarks/splits.py names DATA [--frames 4] [--draws 3]
    python benchmarks/splits.py halves DATA... [--normal CLASS] [--by-number]

DATA has one directory for each class. Figures are balanced accuracies, with no flags unless a column names one.

`names` needs files called VIDEO_frameN. It copies them under several naming schemes, and compares each score with that
of the same frames in one directory for each video. `--frames` draws that many frames from each video.

`halves` trains on the first half of each class in natural name order, and evaluates on the second half. `--by-number`
divides each class by the last number in the name instead; the files keep their names.

Only the public interface is used, so that the script also measures earlier releases.
"""

import argparse
import re
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from timing import hardware, print_header, print_row

import ondelet
from ondelet.data.samples import natural_order

NAMING_SCHEMES = (
    "{video}/frame{frame}",  # the reference
    "{video}_frame{frame}",
    "frame{frame}_{video}",
    "{serial}-{video}-{frame}",
    "{frame} {video_id}",
)


def list_classes(data):
    return {directory.name: sorted(directory.iterdir()) for directory in sorted(Path(data).iterdir())}


def copy_file(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def draw_frames(data, frame_count, seed):
    """(path, class, the fields of a name) for each frame. Still images count as videos of one frame."""
    rng, frames = np.random.default_rng(seed), []
    for label, paths in list_classes(data).items():
        videos = defaultdict(list)
        for path in paths:
            video, _, frame = path.stem.partition("_frame")
            videos[video].append((path, frame or "0"))
        for number, (video, members) in enumerate(videos.items(), 1):
            fields = {"video": video, "video_number": number, "video_id": rng.bytes(4).hex()}
            drawn = (members[index] for index in rng.permutation(len(members))[:frame_count])
            frames += [(path, label, fields | {"frame": frame}) for path, frame in drawn]
    serials = rng.permutation(len(frames))
    return [
        (path, label, fields | {"serial": serial})
        for (path, label, fields), serial in zip(frames, serials, strict=True)
    ]


def score_frames(frames, naming_scheme):
    with tempfile.TemporaryDirectory() as directory:
        for path, label, fields in frames:
            copy_file(path, Path(directory, label, naming_scheme.format_map(fields) + path.suffix))
        scores = ondelet.train(directory).scores
    return 100 * scores["balanced_accuracy"], scores["groups"]


def format_mean(values):
    error = f" ± {statistics.stdev(values) / len(values) ** 0.5:.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{error}"


def compare_naming_schemes(arguments):
    seeds = range(arguments.draws if arguments.frames else 1)
    draws = [draw_frames(arguments.data, arguments.frames, seed) for seed in seeds]
    print_header("File names", "Score", "Largest gap to the first row", "Groups")
    reference = None
    for naming_scheme in NAMING_SCHEMES[: arguments.schemes]:
        scores, group_counts = zip(*(score_frames(frames, naming_scheme) for frames in draws), strict=True)
        reference = reference or scores
        gap = max(np.subtract(scores, reference), key=abs)
        print_row(naming_scheme, format_mean(scores), f"{gap:+.1f}", ", ".join(map(str, group_counts)))


def write_halves(data, directory, by_number):
    for label, paths in list_classes(data).items():
        by_name = {(re.findall(r"\d+", path.stem)[-1] + "_" if by_number else "") + path.name: path for path in paths}
        for index, name in enumerate(natural_order(by_name)):
            half = "first" if 2 * index < len(paths) else "second"
            copy_file(by_name[name], directory / half / label / by_name[name].name)


def format_score(scores, metric="balanced_accuracy"):
    low, high = scores[f"{metric}_interval"]
    return f"{100 * scores[metric]:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def format_detection(scores):
    detection = scores["detection"]
    return [format_score(detection, "sensitivity"), f"{100 * detection['specificity']:.1f}"]


def compare_halves(arguments):
    detection_columns = ["Caught, printed", "Passed, printed", "Caught", "Passed"] if arguments.normal else []
    print_header("Data", "Printed", "Second half", "Images scored", "Gap", *detection_columns)
    for data in arguments.data:
        with tempfile.TemporaryDirectory() as directory:
            write_halves(data, Path(directory), arguments.by_number)
            run = ondelet.train(Path(directory, "first"), normal=arguments.normal)
            both = run.scores, run.evaluate(Path(directory, "second")).summary()
        gap = 100 * (both[0]["balanced_accuracy"] - both[1]["balanced_accuracy"])
        detections = [cell for scores in both for cell in format_detection(scores)] if arguments.normal else []
        print_row(Path(data).name, *map(format_score, both), both[1]["n"], f"{gap:+.1f}", *detections)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    names = commands.add_parser("names")
    names.add_argument("data")
    names.add_argument("--frames", type=int)
    names.add_argument("--draws", type=int, default=3)
    names.add_argument("--schemes", type=int, help="use only this many naming schemes")
    names.set_defaults(compare=compare_naming_schemes)
    halves = commands.add_parser("halves")
    halves.add_argument("data", nargs="+")
    halves.add_argument("--normal")
    halves.add_argument("--by-number", action="store_true")
    halves.set_defaults(compare=compare_halves)
    arguments = parser.parse_args()
    print(hardware())
    arguments.compare(arguments)


if __name__ == "__main__":
    main()
