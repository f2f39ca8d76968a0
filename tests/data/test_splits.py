"""Folds, holdout sets and draws are contiguous in name order, unless they are shuffled or DATA gives them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ondelet.data.dataset import ALWAYS_TRAINING
from ondelet.data.readers import DatasetManifest
from ondelet.data.samples import ImageInfo, Sample
from ondelet.data.sampling import assign_contiguous_folds, assign_given_folds
from ondelet.data.splits import Protocol, split_dataset
from ondelet.data.summary import summarize


def build_samples(class_sizes=(40, 20), **fields):
    """Files CLASS/N.png in random order. Each of `fields` maps N to the value of that field of a `Sample`."""
    samples = []
    for label, size in enumerate(class_sizes):
        for number in range(size):
            path = Path(str(label), f"{number}.png")
            values = {name: str(get_value(number)) for name, get_value in fields.items()}
            samples.append(Sample(path, str(path), str(label), **values))
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]


def split_samples(samples, per_class=None, seed=0, **options):
    """No file is read: without retakes and inferred groups, a split depends on no pixels."""
    count = len(samples)
    info = ImageInfo(np.arange(count), np.full((count, 3), 8), np.zeros((count, 2)), np.full(count, "uint8"))
    return split_dataset(samples, info, per_class, seed, group_retakes=False, infer_groups=False, **options)


def format_summary(samples, per_class=None, **options):
    manifest = DatasetManifest(samples)
    return str(summarize(manifest, split_samples(samples, per_class, **options), per_class))


def get_numbers(data, label):
    return sorted(int(sample.item.stem) for sample in data.samples if sample.label == label)


def is_contiguous(numbers):
    return len(numbers) > 0 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def test_outer_folds_cut_each_class_in_natural_name_order():
    data = split_samples(build_samples()).train
    expected = [int(sample.item.stem) // {"0": 8, "1": 4}[sample.label] for sample in data.samples]
    assert data.assign_outer_folds().tolist() == expected


@pytest.mark.parametrize(
    ("get_group", "expected"),
    [(lambda number: 9 - number % 5, [4, 3, 2, 1, 0] * 2), (lambda number: 9 - number // 2, sorted([*range(5)] * 2))],
    ids=["interleaved", "adjacent"],
)
def test_named_groups_are_sorted_by_their_names_only_if_the_files_interleave_them(get_group, expected):
    data = split_samples(build_samples((10, 10), group=get_group)).train
    assert data.assign_outer_folds().tolist() == [expected[int(sample.item.stem)] for sample in data.samples]


def test_arrays_keep_their_order_even_across_sources_with_equal_names():
    samples = [Sample(np.zeros((8, 8, 1)), f"images[{index % 10}]", str(index % 2)) for index in range(20)]
    assert split_samples(samples).train.assign_outer_folds().tolist() == [index // 4 for index in range(20)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("selection", ["draw", "holdout", "validation"])
def test_selections_depend_on_the_seed_and_are_contiguous_unless_shuffled(selection, shuffle):
    def select_images(seed):
        if selection == "draw":
            return split_samples(build_samples(), 10, seed, shuffle=shuffle).train
        if selection == "holdout":
            return split_samples(build_samples(), None, seed, needs_test=True, shuffle=shuffle).test
        data = split_samples(build_samples(), shuffle=shuffle).train
        return data.take(np.flatnonzero(data.select_validation(5, seed)))

    for label, count in {"0": 8, "1": 4}.items():
        selections = [get_numbers(select_images(seed), label) for seed in range(5)]
        assert {len(numbers) for numbers in selections} == {10 if selection == "draw" else count}
        assert {is_contiguous(numbers) for numbers in selections} == {not shuffle}
        assert len(set(map(tuple, selections))) == 5


def test_shuffle_reproduces_the_draw_and_the_holdout_set_of_earlier_releases():
    assert get_numbers(split_samples(build_samples(), 4, 3, shuffle=True).train, "1") == [1, 10, 14, 15]
    assert get_numbers(split_samples(build_samples(), None, 3, needs_test=True, shuffle=True).test, "1") == [
        2,
        3,
        15,
        19,
    ]


def test_a_draw_beside_a_test_split_is_random():
    samples = build_samples(split=lambda number: "test" if number < 3 else "train")
    assert split_samples(samples, 8).train.samples == split_samples(samples, 8, shuffle=True).train.samples


@pytest.mark.parametrize("seed", range(4))
def test_a_contiguous_draw_takes_the_same_few_groups_in_every_class(seed):
    split = split_samples(build_samples((24, 24), group=lambda number: number % 6), 8, seed)
    assert len({sample.group for sample in split.train.samples}) == 2 and len(split.test) == 32


@pytest.mark.parametrize("seed", range(20))
def test_contiguous_folds_keep_uneven_groups_whole_and_in_order(seed):
    rng = np.random.default_rng(seed)
    group_counts = rng.integers(2, 12, 3)
    sizes = rng.choice([1, 2, 3, 50], group_counts.sum())
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(3), group_counts)[groups]
    folds = assign_contiguous_folds(labels, groups, np.arange(len(groups)), 5)
    assert len(set(zip(groups, folds, strict=True))) == len(sizes)
    for label, group_count in enumerate(group_counts):
        class_folds = folds[labels == label]
        assert len(set(class_folds)) == np.count_nonzero(np.diff(class_folds)) + 1 == min(group_count, 5)


def test_a_rare_class_is_stratified_when_its_groups_hold_other_classes_too():
    groups = np.r_[np.arange(100), np.arange(5)]
    labels = np.repeat([0, 1], [100, 5])
    assert assign_contiguous_folds(labels, groups, np.arange(105), 5)[100:].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("shuffle", [False, True])
def test_given_folds_are_the_outer_folds(shuffle):
    samples = build_samples(fold=lambda number: f"split{number % 11}")
    data = split_samples(samples, shuffle=shuffle).train
    assert data.assign_outer_folds().tolist() == [int(sample.item.stem) % 11 for sample in data.samples]
    assert "the 11 given folds (split0, split1" in format_summary(samples, shuffle=shuffle)


def test_a_group_that_straddles_given_folds_moves_whole_and_is_reported():
    samples = build_samples(fold=lambda number: number % 2, group=lambda number: "patient" if number < 3 else "")
    data = split_samples(samples).train
    numbers = np.array([int(sample.item.stem) for sample in data.samples])
    assert data.assign_outer_folds().tolist() == np.where(numbers < 3, 0, numbers % 2).tolist()
    assert "2 images joined the fold" in format_summary(samples)
    # Groups that are spread evenly do not all move to the first fold.
    assert np.bincount(assign_given_folds(np.arange(18) % 3, np.arange(18) // 3)).tolist() == [6, 6, 6]


def test_a_class_within_one_given_fold_always_trains():
    samples = build_samples((9, 9, 4), fold=lambda number: number % 3)
    samples = [replace(sample, fold="0") if sample.label == "2" else sample for sample in samples]
    data = split_samples(samples).train
    assert ((data.assign_outer_folds() == ALWAYS_TRAINING) == (data.labels == 2)).all()
    assert "only one fold of 2" in format_summary(samples)


def test_the_seed_selects_the_given_fold_that_scores_a_network():
    samples = build_samples(fold=lambda number: number % 3)
    for seed, expected in enumerate("201"):
        split = split_samples(samples, None, seed, needs_test=True)
        assert split.protocol is Protocol.GIVEN_FOLD
        assert split.test.samples == [sample for sample in samples if sample.fold == expected]


def test_the_summary_states_the_scheme_and_separates_numeric_names_from_counts():
    samples = build_samples(fold=lambda number: number % 3)
    default, shuffled = (format_summary(samples, 5, shuffle=shuffle) for shuffle in (False, True))
    assert "0 (40 images), 1 (20 images)" in default and "--per-class ignores them" in default
    assert "contiguous" in default and "random" not in default
    assert "random" in shuffled and "contiguous" not in shuffled
