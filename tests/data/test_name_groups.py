"""A part of the file name is a group where the images confirm it, and nowhere else."""

from pathlib import Path

import numpy as np
import pytest
from learners import split_of
from pictures import surface
from PIL import Image

import ondelet
from ondelet.data.dataset import Dataset
from ondelet.data.name_groups import inference
from ondelet.data.samples import ImageInfo, Sample
from ondelet.data.scanning import scan_images
from ondelet.data.splits import split_dataset
from ondelet.runs.provenance import TrainingImages


def render_frame(scene, frame):
    """The frames of a scene share a smooth background under independent noise, so they are not retakes."""
    background = surface(np.random.default_rng(scene), (32, 32), grain=4)
    return (background + np.random.default_rng([scene, frame, 1]).normal(0, 12, (32, 32))).clip(0, 255).astype(np.uint8)


def build_sample(name, label, scene, frame, **fields):
    path = Path(label, f"{name}.png")
    return Sample(path, str(path), label, cached_pixels=lambda: render_frame(scene, frame)[..., None], **fields)


def build_videos(template="video{video}_{frame}", counts=(6, 6), frames=range(4), first_scene=0, **fields):
    """`video` is unique; `number` restarts in each class."""
    rng, samples = np.random.default_rng(0), []
    numbered = [(label, number) for label, count in zip("abc", counts, strict=False) for number in range(count)]
    for video, (label, number) in enumerate(numbered):
        names = {"video": video, "number": number, "id": rng.bytes(4).hex(), "words": "-".join("x" * (1 + video))}
        for frame in frames:
            name = template.format(**names, label=label, frame=frame, hash=rng.bytes(4).hex(), letter="abcd"[frame % 4])
            samples.append(build_sample(name, label, first_scene + video, frame, **fields))
    return samples


def build_info(samples):
    return scan_images([Sample(sample.pixels(), "") for sample in samples])[1]


def split_samples(samples, **options):
    return split_dataset(samples, build_info(samples), group_retakes=False, **options)


def get_group_sizes(samples):
    return np.unique(split_samples(samples).train.groups, return_counts=True)[1].tolist()


@pytest.mark.parametrize(
    "template",
    [
        "{words}.mp4_frame{frame}",
        "frame{frame}_{words}",
        "{frame} patient {video}",
        "{hash}-{id}-{frame}",
        "{hash}.{id}",
        "p{video}s{frame}",
        "part{video}{letter}",
        "{label}_video{number}_{frame}_jpg.rf.{hash}",
        "Größe{number}_{frame}",
    ],
)
def test_videos_are_found_wherever_the_name_has_them(template):
    groups = split_samples(build_videos(template)).train.groups
    assert np.array_equal(groups[:, None] == groups, np.kron(np.eye(12), np.ones((4, 4))))


@pytest.mark.parametrize("seed", range(10))
def test_names_that_the_images_do_not_confirm_are_no_groups(seed):
    samples = [build_sample(f"lot{i // 4}_{i % 4}", "ab"[i // 12], 100 * seed + i, 0) for i in range(24)]
    assert split_samples(samples).train.name_rule is None


def test_a_few_views_that_every_class_has_are_no_groups():
    views = {"top": 0, "side": 1, "bottom": 2}
    samples = [build_sample(f"{i}_{view}", "ab"[i // 10], scene, i) for i in range(20) for view, scene in views.items()]
    assert split_samples(samples).train.name_rule is None


def test_a_patient_is_one_group_across_videos_and_classes():
    samples = []
    for patient, label, video in np.ndindex(8, 2, 2):
        for frame in range(3):
            # Each video has its own brightness, so it is the closest match, and the patient only the second closest.
            pixels = render_frame(patient, 6 * label + 3 * video + frame)[..., None] // 2 + (60 * video + 3 * patient)
            path = Path(f"{'ab'[label]}_patient{patient}_video{video}_{frame}.png")
            samples.append(Sample(path, str(path), "ab"[label], cached_pixels=pixels.copy))
    assert get_group_sizes(samples) == [12] * 8


def test_no_class_is_left_with_one_group():
    split = split_samples(build_videos(counts=(6, 6, 1)))
    assert {bool(sample.group) for sample in split.train.samples if sample.label == "c"} == {False}
    assert len(set(split.train.groups)) == 12 + 4 and split.scored_classes.tolist() == [0, 1, 2]


def test_kinds_of_defect_beside_one_good_class_are_no_groups():
    good = [build_sample(f"good_{index}", "good", 100 + index, 0) for index in range(12)]
    kinds = enumerate(["crack", "dent", "hole", "rust", "scratch", "stain"])
    defects = [build_sample(f"{kind}_{index}", "defect", scene, index) for scene, kind in kinds for index in range(4)]
    assert split_samples(good + defects).train.name_rule is None


def test_classes_that_were_merged_are_no_groups(tmp_path):
    videos = build_videos()
    class_map = {sample.item.stem.split("_")[0]: sample.label for sample in videos}
    options = {"label_pattern": r"(video\d+)_", "class_map": class_map, "ignore_retakes": True, "dry_run": True}
    data = write_samples(videos, tmp_path)
    assert ondelet.train(data, **options).groups == len(videos)
    assert ondelet.train(data, ignore_retakes=True, dry_run=True).groups == len(class_map)


def test_named_groups_take_precedence():
    samples = build_videos()
    samples[0] = build_sample("video0_0", "a", 0, 0, group="named")
    assert get_group_sizes(samples) == [1] * 48


@pytest.mark.parametrize(("first_scene", "excluded_count"), [(0, 16), (100, 0)], ids=["same videos", "reused names"])
def test_a_name_excludes_new_images_only_if_they_resemble_its_group(first_scene, excluded_count):
    training = build_videos(counts=(8, 8))
    new = build_videos(counts=(8, 8), frames=[9], first_scene=first_scene, split="test")
    new += build_videos("other{video}_{frame}", (1, 1), [0], first_scene=200, split="test")
    assert split_samples(training + new).in_training_groups == excluded_count

    restored = TrainingImages.pop_tensors(TrainingImages.of(split_samples(training).train).to_tensors(), None)
    data = Dataset.build(new, build_info(new), np.array([sample.label == "b" for sample in new], np.int64))
    overlap = restored.compare(data)[1]
    assert (overlap.in_training_group.sum(), overlap.has_reused_name.sum()) == (excluded_count, 16 - excluded_count)
    assert not restored.compare(data, infer_groups=False)[1].in_training_group.any()


def test_a_large_set_is_grouped_from_a_subsample(monkeypatch):
    rng, read_counts = np.random.default_rng(0), []
    scenes = rng.normal(size=(5000, 112)).astype(np.float32)

    def compute_descriptors(samples):
        read_counts.append(len(samples))
        return scenes[[int(sample.name) for sample in samples]] + rng.normal(0, 0.1, (len(samples), 112))

    monkeypatch.setattr(inference, "compute_descriptors", compute_descriptors)
    samples = [Sample(Path(f"{index % 4}_{index // 4}.png"), str(index // 4)) for index in range(20_000)]
    info = ImageInfo(*(np.arange(20_000),) * 4)
    data = inference.infer_name_groups(Dataset.build(samples, info, np.arange(20_000) // 10_000))
    assert len(np.unique(data.groups)) == 5000 and read_counts == [2121]


def write_samples(samples, directory):
    for sample in samples:
        (directory / sample.item).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.pixels()[..., 0]).save(directory / sample.item)
    return directory


def test_labels_that_only_the_video_predicts_score_at_chance(tmp_path):
    data = write_samples(build_videos("{frame}_video{video}", (8, 8), range(3)), tmp_path / "data")
    assert len(set(split_of(data, infer_groups=False).train.groups)) == 48
    assert "'video0' in a/0_video0.png" in str(ondelet.train(data, dry_run=True))
    assert ondelet.train(data, dry_run=True, ignore_groups=True).groups == 48

    scores = ondelet.train(data, tmp_path / "run").scores
    low, high = scores["accuracy_interval"]
    assert scores["groups"] == 16 and low < 0.5 < high
    report = (tmp_path / "run" / "report.html").read_text()
    assert "inferred from the file names" in report and "Training used folds that are contiguous" in report

    new = build_videos("{frame}_video{video}", (8, 8), [7]) + build_videos("0_new{video}", (1, 1), [0], 100)
    evaluation = ondelet.load(tmp_path / "run").evaluate(write_samples(new, tmp_path / "new"))
    assert (evaluation.n, evaluation.left_out) == (2, 16)


def test_evaluate_excludes_one_new_image_of_each_training_directory(tmp_path):
    run = ondelet.train(write_samples(build_videos("patient{video}/{frame}", (2, 2), range(2)), tmp_path / "data"))
    new = build_videos("patient{video}/{frame}", (3, 0), [5], first_scene=100)
    new[2:] = [build_sample("patient3/5", "b", 103, 5), build_sample("patient9/5", "a", 109, 5)]
    evaluation = run.evaluate(write_samples(new, tmp_path / "new"))
    assert (evaluation.n, evaluation.left_out) == (1, 3)


def test_evaluate_names_groups_by_the_runs_pattern_or_warns(tmp_path, capsys):
    data = write_samples(build_videos(counts=(2, 2), frames=range(2)), tmp_path / "data")
    run = ondelet.train(data, group_pattern=r"video(\d+)")
    new = write_samples(build_videos(counts=(2, 3), frames=[5], first_scene=100), tmp_path / "new")
    assert (run.evaluate(new).n, run.evaluate(new, ignore_groups=True).n) == (1, 5)
    assert "DATA names none" not in capsys.readouterr().err
    assert run.evaluate(write_samples(build_videos("{hash}", (1, 1), [6]), tmp_path / "unnamed")).n == 2
    assert "DATA names none" in capsys.readouterr().err
