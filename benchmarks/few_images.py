"""scat-linear alone and with DINOv2-small, beside a ridge probe on DINOv2-small.

    python benchmarks/few_images.py DATA... [--per-class 5 20] [--draws 5] [--most 1500] [--shuffle]

All three get the draws of `ondelet train --per-class N --seed S`, and are scored on the same held-out images, at most
`--most` of them. The figures are balanced accuracies. Features are computed once for all the draws. The probe takes
the class token and the mean patch token at 224×224.
"""

import argparse
import statistics
from dataclasses import replace

import numpy as np
import torch
from reading import read_data
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import hardware, print_header, print_row

from ondelet.data.dataset import Dataset
from ondelet.data.samples import class_indices
from ondelet.data.splits import find_classes, split_dataset
from ondelet.features.pretrained import find_pretrained
from ondelet.features.source import FeatureRequest
from ondelet.features.sources.backbone import Block
from ondelet.training.linear.learner import LinearLearner, linear_preprocessing

PROBE_BLOCKS = [Block(0, "class"), Block(0, "mean")]


class Comparison:
    def __init__(self, samples, info, shuffle):
        class_names = find_classes(samples)
        self.row_of = {sample.name: row for row, sample in enumerate(samples)}
        self.data = Dataset.build(samples, info, class_indices(samples, class_names), shuffle)
        preprocessing, backbone = linear_preprocessing(info), find_pretrained("dinov2")
        self.blend = LinearLearner(self.data, len(class_names), FeatureRequest(preprocessing, info, backbone=backbone))
        self.alone = LinearLearner(self.data, len(class_names), FeatureRequest(preprocessing, info))
        self.alone.learners = {name: self.blend.learners[name] for name in self.alone.learners}
        self.probe_store = self.blend.learners["backbone"].store
        if self.probe_store.source.options()["input_size"] != [224, 224]:
            square = FeatureRequest(replace(preprocessing, size=(224, 224)), info, backbone=backbone)
            self.probe_store = LinearLearner(self.data, len(class_names), square).learners["backbone"].store

    def score(self, split, most):
        train, test = (
            np.array([self.row_of[each.name] for each in part.samples]) for part in (split.train, split.test)
        )
        test = test[np.sort(np.random.default_rng(0).permutation(len(test))[:most])]
        self.data.groups[train] = split.train.groups
        answers = []
        for learner in (self.alone, self.blend):
            fit = learner.fit(train)
            # Every block is asked for, so that no image passes through the backbone twice.
            for name in fit.fits.keys() & {"backbone"}:
                learner.learners[name].store.compute(learner.learners[name].source.blocks, test)
            answers.append(fit.blend(learner.scores_by_source(fit, test)).argmax(1))
        self.probe_store.compute(PROBE_BLOCKS, np.concatenate([train, test]))
        probe = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-1, 4, 11), class_weight="balanced"))
        probe.fit(self.probe_store.read(PROBE_BLOCKS, train), self.data.labels[train])
        answers.append(probe.predict(self.probe_store.read(PROBE_BLOCKS, test)))
        return [balanced_accuracy_score(self.data.labels[test], each) for each in answers]


def percent(scores):
    error = statistics.stdev(scores) / len(scores) ** 0.5 if len(scores) > 1 else float("nan")
    return f"{100 * statistics.mean(scores):.2f} ± {100 * error:.1f}"


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--per-class", type=int, nargs="+", default=(5, 20))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--shuffle", action="store_true", help="random draws, as for `ondelet train --shuffle`")
    parser.add_argument("--most", type=int, default=1500)
    arguments = parser.parse_args()
    print(hardware())
    print_header("Data", "Images a class", "scat-linear", "With --backbone dinov2", "DINOv2 probe")
    for data in arguments.data:
        samples, info = read_data(data)
        comparison = Comparison(samples, info, arguments.shuffle)
        for per_class in arguments.per_class:
            seeds = range(arguments.draws)
            splits = (split_dataset(samples, info, per_class, seed, shuffle=arguments.shuffle) for seed in seeds)
            scores = [comparison.score(split, arguments.most) for split in splits]
            print_row(data, per_class, *map(percent, zip(*scores, strict=True)))


if __name__ == "__main__":
    main()
