"""Run by test_kills.py: it forks children and kills them, so that each kill costs no start-up."""

import itertools
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import torch
from pictures import striped_set

import ondelet
from ondelet.runs import folder as run_folder
from ondelet.runs.format import run_files
from ondelet.training.network import trainer

DATA = striped_set(8, size=(16, 16))


def finishes(work, kill_after=None):
    """Whether `work` ended well in a child process, rather than being killed."""
    if not (child := os.fork()):
        work()
        os._exit(0)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code == 0


def die_at_line(number):
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_name not in ("claim", "commit", "_finish_commit", "_locked"):
            return None
        if event == "line" and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


def whole_run_in(folder, runs):
    """Which of the runs the folder holds, with all its files and none of the other's."""
    try:
        images = ondelet.load(folder).training["images"]
    except ondelet.InputError as error:
        assert "damaged" not in str(error)
        return None
    assert {file.name: file.read_bytes() for file in folder.glob("[!.]*")} == run_files(runs[images])
    return images


def while_saving(root):
    """At every line of the saving code in turn, over an old run and into a new folder."""
    old, new = (ondelet.train(DATA, per_class=count) for count in (2, 3))
    old.attachments, new.attachments = {"report.html": b"6", "metrics.jsonl": b"6"}, {"report.html": b"9"}
    folder = root / "run"
    for replacing, allowed in ((True, {6, 9}), (False, {None, 9})):
        found = set()
        for line in itertools.count():
            shutil.rmtree(folder, ignore_errors=True)
            if replacing:
                old.save(folder)
            done = finishes(lambda line=line: (die_at_line(line), new.save(folder, overwrite=True)))
            found.add(whole_run_in(folder, {6: old, 9: new}))
            new.save(folder, overwrite=True)
            assert len(list(folder.iterdir())) == 3
            if done:
                break
        assert line > 20 and found == allowed


def while_training(root):
    """At random moments, with a checkpoint after every step; each time the command is repeated with `resume`."""

    def train(folder):
        options = {"epochs": 100, "per_class": 6, "options": {"width": 0.1}, "augment": "mirror", "device": "cpu"}
        return ondelet.train(DATA, folder, model="wavelet-cnn", resume=True, **options)

    trainer.CHECKPOINT_SECONDS, rng = -1, random.Random(0)
    train(None)
    whole = train(root / "whole")
    longest, kills, folder = whole.training["seconds"] / 4, 0, root / "broken"
    while not (folder / run_folder.MANIFEST).exists():
        kills += not finishes(lambda: train(folder), rng.uniform(0, longest))
        longest *= 1.02  # so that it ends on any machine
    assert kills >= 2
    torch.testing.assert_close(ondelet.load(folder).model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


if __name__ == "__main__":
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    {"saving": while_saving, "training": while_training}[sys.argv[1]](Path(sys.argv[2]))
