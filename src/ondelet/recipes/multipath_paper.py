"""The experiments of *Multi-Path Learnable Wavelet Neural Network*.

The paper gives Adam, a rate that decays exponentially from 0.01, and 10 repeats. The epochs, the
batch, the final rate and the amounts of SVHN's augmentation are our choices.
"""

from dataclasses import replace

from ondelet.data.augmentation import Augmentation
from ondelet.recipes.recipe import Recipe
from ondelet.training.network.schedule import Schedule

_ADAM = Schedule(30, 128, "adam", 0.01, weight_decay=0.0, decay="exponential", drop=0.01)
_SVHN = replace(_ADAM, augmentation=Augmentation(shift=0.1, rotation=10, invert=True))
_TABLE_1 = [
    (1, 1, 1.79),
    (1, 2, 1.28),
    (2, 2, 1.14),
    (4, 2, 1.45),
    (6, 2, 1.09),
    (8, 2, 0.89),
    (16, 2, 1.69),
    (32, 2, 2.14),
]


def _recipe(name: str, table: int, data: str, figure: float, schedule: Schedule = _ADAM, **options: int) -> Recipe:
    size, paper = 28 if data == "mnist" else 32, {"accuracy": f"{figure:.2f}"}
    return Recipe(
        f"multipath-{name}", f"Multi-path, Table {table}", data, "multipath", size, paper, schedule, options, 10
    )


RECIPES = [
    *(
        _recipe(f"{paths}x{layers}", 1, "mnist", 100 - error, paths=paths, layers=layers)
        for paths, layers, error in _TABLE_1
    ),
    _recipe("mnist", 2, "mnist", 99.73),
    _recipe("cifar10", 3, "cifar10", 94.87),
    _recipe("cifar100", 3, "cifar100", 81.22),
    _recipe("svhn", 4, "svhn", 97.51, _SVHN),
]
