"""Retakes stay on one side of every split, and look-alikes stay apart."""

import io

import numpy as np
import pytest
from learners import split_of
from pictures import striped_set, surface
from PIL import Image, ImageDraw
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import ondelet
from ondelet.data.retakes import search


def recompressed(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


RETAKES = {
    "darker": lambda pixels: (160 * (pixels / 255) ** 1.4).astype(np.uint8),
    "shifted": lambda pixels: np.roll(pixels, (5, -7), (0, 1)),
    "cropped": lambda pixels: pixels[2:-5, 6:-3],
    "resized": lambda pixels: np.asarray(Image.fromarray(pixels).resize((150, 125))),
    "recompressed": recompressed,
    "flipped": np.fliplr,
    "turned": np.rot90,
}


def parts_with_retakes(count, seed=0):
    """(images, labels, parts). The labels say nothing about the images."""
    rng = np.random.default_rng(seed)
    originals = [surface(rng) for _ in range(count)]
    images = originals + [retake(original) for retake in RETAKES.values() for original in originals]
    parts = np.arange(len(images)) % count
    return images, parts % 2, parts


def same_partition(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


def test_every_kind_of_retake_joins_its_original_and_nothing_else():
    images, labels, parts = parts_with_retakes(12)
    assert same_partition(split_of((images, labels)).train.groups, parts)


def test_a_large_set_is_searched_only_among_neighbours(monkeypatch):
    monkeypatch.setattr(search, "_NEIGHBOURS", 40)
    monkeypatch.setattr(search, "_BATCH_PIXELS", 8 * 64**2)
    rng = np.random.default_rng(0)
    images = [surface(rng, grain=rng.uniform(0.8, 3)) for _ in range(300)]
    images += [RETAKES["darker"](RETAKES["turned"](image)) for image in images[:20]]
    parts = np.arange(320) % 300
    assert same_partition(split_of((images, parts % 2)).train.groups, parts)


def part_in_a_jig(rng):
    image = Image.new("L", (384, 384), 40)
    draw, (x, y) = ImageDraw.Draw(image), rng.normal(0, 4, 2)
    draw.rectangle((15, 15, 369, 45), 200)
    draw.ellipse((70 + x, 70 + y, 320 + x, 320 + y), 150)
    for u, v in ((130, 140), (250, 150), (190, 260)):
        draw.ellipse((u + x - 16, v + y - 16, u + x + 16, v + y + 16), 30)
    return (np.asarray(image.reduce(4)) + rng.normal(0, 2, (96, 96))).clip(0, 255).astype(np.uint8)


def digits(rng):
    small = load_digits().images[:400] * 15
    return [np.asarray(Image.fromarray(image.astype(np.uint8)).resize((28, 28))) for image in small]


LOOK_ALIKES = {
    "jig": lambda rng: [part_in_a_jig(rng) for _ in range(40)],
    "blank": lambda rng: [np.full((40, 40), level, np.uint8) for level in range(30)],
    "nearly blank": lambda rng: list(rng.integers(0, 2, (30, 40, 40), np.uint8)),
    "stripes": lambda rng: list(striped_set(20, size=(48, 48), noise=0.1)[0]),
    "digits": digits,
}


@pytest.mark.parametrize("make", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_images_that_only_look_alike_stay_apart(make):
    images = make(np.random.default_rng(0))
    assert len(set(split_of((images, np.arange(len(images)) % 2)).train.groups)) == len(images)


def test_retakes_and_copies_stay_on_one_side_of_draws_folds_and_a_networks_fifth():
    images, labels, parts = parts_with_retakes(10)
    data, parts = (images + images[:10], np.r_[labels, labels[:10]]), np.r_[parts, parts[:10]]

    def parts_in(dataset):
        return {parts[int(sample.name[7:-1])] for sample in dataset.samples}

    for split in (split_of(data, per_class=12, seed=1), split_of(data, needs_test=True)):
        assert not parts_in(split.train) & parts_in(split.test) and parts_in(split.retakes) <= parts_in(split.train)
        assert len(split.train) + len(split.test) + len(split.retakes) == 90
    train = split_of(data).train
    folds = train.assign_outer_folds()
    assert len(set(zip(folds, parts, strict=True))) == 10 and (np.bincount(2 * folds + train.labels) == 9).all()


def test_labels_that_only_retakes_could_tell_score_at_chance():
    rng = np.random.default_rng(0)
    originals = [surface(rng, (40, 40)) for _ in range(24)]
    images = [np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8) for image in originals * 3]
    data = images, np.arange(72) % 2
    assert ondelet.train(data, ignore_retakes=True).scores["accuracy"] > 0.95
    scores = ondelet.train(data).scores
    low, high = scores["accuracy_interval"]
    assert scores["groups"] == 24 and low < 0.5 < high


def test_a_test_split_and_evaluate_leave_retakes_out_and_give_both_scores(tmp_path):
    images, labels, _ = parts_with_retakes(16)
    new = [surface(np.random.default_rng(seed)) for seed in range(100, 106)]
    files = {f"train/{labels[i]}/{i}.png": images[i] for i in range(16)}
    files |= {f"test/{labels[i]}/{i}.png": images[i] for i in range(0, 128, 17)}
    files |= {f"test/{i % 2}/new{i}.png": image for i, image in enumerate(new)}
    for name, pixels in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name)
    trained = ondelet.train(tmp_path / "data", tmp_path / "run").scores
    run = ondelet.load(tmp_path / "run")
    right = np.equal(run.predict(tmp_path / "data" / "test"), ["0"] * 7 + ["1"] * 7)
    for scores in (trained, run.evaluate(tmp_path / "data" / "test").summary()):
        assert (scores["n"], scores["left_out"], scores["with_retakes"]["n"]) == (6, 8, 14)
        assert scores["with_retakes"]["accuracy"] == right.mean()
    assert run.evaluate(tmp_path / "data", ignore_retakes=True).n == 13
    tensors = load_file(next((tmp_path / "run").glob("weights-*")))
    assert sum(value.nbytes for name, value in tensors.items() if name.startswith(("retakes", "trained"))) <= 256 * 16
