"""Train a network with the help of the linear model and, for the model "auto", blend the two."""

import timeit
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ondelet.data.augmentation import Augmentation
from ondelet.data.samples import Indices
from ondelet.data.sampling import draw_balanced
from ondelet.evaluation.calibration import calibrate, shrink_towards
from ondelet.evaluation.metrics import balanced_accuracy
from ondelet.evaluation.mixing import share_by_log_loss
from ondelet.features.sources.scattering import ScatteringSource
from ondelet.training.augmenting.choice import choose_augmentation
from ondelet.training.linear.learner import LinearFit, LinearLearner
from ondelet.training.linear.ridge_ensemble import RidgeEnsemble
from ondelet.training.network.checkpoint import saved_augmentation
from ondelet.training.network.distributed import Workers
from ondelet.training.network.fitting import NetworkSettings, fit_network, validation_split
from ondelet.training.trained import Trained

_LINEAR_IMAGES = 5000  # with more, the linear model gets this many: it would cost the network too much of its time
# The network was validated before its schedule ended and is better now, so the prior on its share leans its way.
_NETWORK_SHARE_PRIOR = 0.75, 0.15


def train_network(learner: LinearLearner, settings: NetworkSettings, workers: Workers, test_images: int) -> Trained:
    data = learner.data
    validation, rest = validation_split(data, settings.seed)
    labels = torch.from_numpy(data.labels[validation])
    linear, source_scores, reserved = None, dict[str, Tensor](), 0.0
    if settings.model == "auto":
        linear, source_scores = _fit_linear(learner, validation, rest)
        reserved = test_images * _seconds_an_image(learner, linear)

    augmentation, linear_accuracy = Augmentation(), None
    if settings.augment != "none":
        ensemble = (
            linear.fits[ScatteringSource.name].ensemble
            if linear
            else learner.learners[ScatteringSource.name].search(rest)
        )
        augmentation = workers.broadcast(_augmentation(ensemble, len(data), settings))
        linear_accuracy = balanced_accuracy(
            ensemble.labels, ensemble.held_out_scores().argmax(1).numpy() == ensemble.labels
        )
    network = fit_network(
        data,
        learner.classes,
        settings,
        augmentation,
        workers,
        linear_accuracy=linear_accuracy,
        test_images=test_images,
        reserved_seconds=reserved,
    )
    logits = network.validation_logits
    accuracies = {network.member.name: _accuracy(logits, labels)}
    details = network.details | {"validation": accuracies, "network_share": 1.0}
    if linear is None:
        return Trained([(network.member, network.model)], network.preprocessing, details, validation, logits)

    linear_logits = linear.blend(source_scores)
    share = share_by_log_loss(linear_logits, logits, labels, *_NETWORK_SHARE_PRIOR)
    blended = linear_logits.lerp(logits, share)
    gain = shrink_towards(1.0, calibrate(blended, labels).inverse_temperature, len(labels))
    members = [(replace(network.member, weight=network.member.weight * share * gain), network.model)]
    for member, model in learner.members(linear):
        members.append((replace(member, weight=member.weight * (1 - share) * gain), model))
    accuracies[ScatteringSource.name] = _accuracy(linear_logits, labels)
    details["network_share"] = share
    preprocessing = network.preprocessing if share == 1 else learner.preprocessing
    kept = [(member, model) for member, model in members if member.weight]
    member_logits = {network.member.label: logits / network.member.weight}
    member_logits |= learner.compute_member_logits(linear, source_scores)
    return Trained(kept, preprocessing, details, validation, blended * gain, member_logits)


def _augmentation(ensemble: RidgeEnsemble, images: int, settings: NetworkSettings) -> Augmentation:
    chosen = choose_augmentation(settings.augment, images, ensemble)
    checkpoint = settings.checkpoint()
    if checkpoint is None:
        return chosen
    # What was decided from the data stands. What the user decides must not have changed, which the trainer checks.
    saved = saved_augmentation(checkpoint)
    if saved == Augmentation():
        return chosen
    flips = {name: getattr(chosen, name) for name in ("mirror", "vertical_flip", "quarter_turns")}
    return saved if settings.augment == "auto" else replace(saved, **flips)


def _fit_linear(learner: LinearLearner, validation: Indices, rest: Indices) -> tuple[LinearFit, dict[str, Tensor]]:
    """With each source's scores for `validation`, from a fit that never saw those images.

    A fit on few images needs them all, and holds each out in turn. A larger one can do without the validation images.
    """
    if len(learner.data) <= learner.learners[ScatteringSource.name].search_size:
        fit = learner.fit(np.arange(len(learner.data)))
        return fit, {name: scores[validation] for name, scores in fit.held_out_source_scores.items()}
    fit = learner.fit(rest[draw_balanced(learner.data.labels[rest], _LINEAR_IMAGES)])
    return fit, learner.scores_by_source(fit, validation)


@torch.no_grad()
def _seconds_an_image(learner: LinearLearner, fit: LinearFit) -> float:
    model = Trained(learner.members(fit), learner.preprocessing).ensemble().cpu()
    images = learner.preprocessing.load(learner.data.samples[:32])
    return min(timeit.repeat(lambda: model(images), number=1, repeat=2)) / len(images)


def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return (logits.argmax(1) == labels).float().mean().item()
