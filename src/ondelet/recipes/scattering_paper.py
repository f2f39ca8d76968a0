"""The experiments of *Scaling the Scattering Transform*."""

from dataclasses import replace

from ondelet.data.augmentation import Augmentation
from ondelet.recipes.recipe import Recipe
from ondelet.training.network.schedule import Schedule


def _sgd(epochs: int, drops: tuple[int, ...], drop: float, batch: int, weight_decay: float, shift: float) -> Schedule:
    milestones, augmentation = tuple(epoch / epochs for epoch in drops), Augmentation(mirror=True, shift=shift)
    return Schedule(epochs, batch, "sgd", 0.1, weight_decay, "steps", milestones, drop, augmentation=augmentation)


def _imagenet(name: str, table: int, model: str, drops: tuple[int, ...], top1: float, top5: float) -> Recipe:
    paper, schedule = {"accuracy": str(top1), "top-5 accuracy": str(top5)}, _sgd(90, drops, 0.1, 256, 1e-4, 0)
    return Recipe(
        f"imagenet-{name}", f"Scattering, Table {table}", "imagenet", model, 224, paper, schedule, crop=224 / 256
    )


_CIFAR = _sgd(200, (60, 120, 160), 0.2, 128, 5e-4, 4 / 32)
_STL = _sgd(5000, (1500, 2000, 3000, 4000), 0.2, 32, 5e-4, 8 / 96)


def _few_images(images: int, multiplier: int, hybrid: str, baseline: str) -> list[Recipe]:
    schedule = replace(_CIFAR, epochs=200 * multiplier, batch=32 if images == 100 else 128)
    return [
        Recipe(
            f"cifar10-{images}{suffix}",
            "Scattering, Table 6",
            "cifar10",
            model,
            32,
            {"accuracy": figure},
            schedule,
            repeats=5,
            per_class=images // 10,
        )
        for suffix, model, figure in (("", "scat-wrn12-8", hybrid), ("-baseline", "wrn16-8", baseline))
    ]


def _caltech(name: str, depth: int, figure: str) -> Recipe:
    model, paper = "scat-sle" if depth else "scattering", {"balanced accuracy": figure}
    return Recipe(
        f"caltech101-{name}",
        "Scattering, section 3.1",
        "caltech101",
        model,
        224,
        paper,
        options={} if depth else {"J": 4},
        repeats=10,
        per_class=30,
        depth=depth,
    )


def _tiny(recipe: Recipe, **options: int) -> Recipe:
    """ImageNet's random crops would be as small as 18 pixels, and its steps in the rate waste much of a short run."""
    return replace(
        recipe,
        name=f"tiny-{recipe.name}",
        data="tiny-imagenet-200",
        size=64,
        crop=None,
        schedule=replace(_sgd(30, (), 0.0, 128, 5e-4, 4 / 64), decay="linear"),
        options=options,
        adaptation="Tiny ImageNet for ImageNet",
    )


_SLE = _imagenet("sle", 1, "scat-sle", (30, 50, 70, 80), 57.0, 79.6)
_RESNET10 = _imagenet("resnet10", 2, "scat-resnet10", (30, 60, 80), 68.7, 88.6)
_RESNET18 = _imagenet("resnet18", 2, "resnet18", (30, 60, 80), 68.9, 88.8)
_SPARSE = {"accuracy": "about 55", "top-5 accuracy": "about 77.6"}

RECIPES = [
    _SLE,
    replace(_SLE, name="imagenet-sle-sparse", source="Scattering, section 3.2", paper=_SPARSE, sparsity=0.8),
    _RESNET10,
    _RESNET18,
    _tiny(_SLE, J=3),  # with J=4, a descriptor would span a quarter of the side, and be far from local
    _tiny(_RESNET10),
    _tiny(_RESNET18),
    Recipe("cifar10-fc", "Scattering, Table 3", "cifar10", "scat-fc", 32, {"accuracy": "84.7"}, _CIFAR),
    Recipe("cifar10-wrn", "Scattering, Table 3", "cifar10", "scat-wrn", 32, {"accuracy": "93.1"}, _CIFAR),
    *_few_images(100, 100, "38.9 ± 1.2", "34.7 ± 0.8"),
    *_few_images(500, 20, "54.7 ± 0.6", "46.5 ± 1.4"),
    *_few_images(1000, 10, "62.0 ± 1.1", "60.0 ± 1.8"),
    Recipe(
        "stl10-folds",
        "Scattering, Table 7",
        "stl10",
        "scat-wrn19-8",
        96,
        {"accuracy": "76.0 ± 0.6"},
        _STL,
        repeats=10,
        per_class=100,
        official_folds=True,
    ),
    Recipe("stl10-all", "Scattering, section 4.3.2", "stl10", "scat-wrn19-8", 96, {"accuracy": "87.6"}, _STL),
    _caltech("scattering", 0, "62.8 ± 0.7"),
    _caltech("f1", 1, "76.5"),
    _caltech("f2", 2, "80.1"),
    _caltech("f3", 3, "82.9 ± 0.4"),
]
