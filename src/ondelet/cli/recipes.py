"""What `ondelet reproduce` prints."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from ondelet.cli.output import print_json
from ondelet.progress import printable
from ondelet.recipes.recipe import Recipe
from ondelet.training.network.schedule import Schedule


def print_list(recipes: list[Recipe], as_json: bool) -> None:
    if as_json:
        print_json([asdict(each) | {"schedule": each.schedule and each.schedule.as_json()} for each in recipes])
        return
    for recipe in recipes:
        model = recipe.model + "".join(f", {name}={value}" for name, value in recipe.options.items())
        draws = "its own folds" if recipe.official_folds else f"{recipe.per_class or 'all'} images a class"
        crops = ", random crops" * bool(recipe.crop) + f", F1 {recipe.sparsity:.0%} zeros" * bool(recipe.sparsity)
        print(f"{recipe.name}  ({recipe.source}: {', '.join(f'{name} {x}%' for name, x in recipe.paper.items())})")
        if recipe.adaptation:
            print(f"    not the paper's setting: {recipe.adaptation}")
        print(f"    {model} on {recipe.data} at {recipe.size}×{recipe.size}{crops}, {draws}, {recipe.repeats}×")
        features = f"F{recipe.depth} of --encoder" if recipe.depth else "scattering"
        features += ", scaled to unit length at each position"
        print(f"    {_describe(recipe.schedule) if recipe.schedule else f'a linear SVM on {features}'}")


def print_result(result: dict[str, Any]) -> None:
    changes = ", ".join(f"{name.replace('_', '-')} {value}" for name, value in result["changes"].items())
    scale = "as in the paper" if result["as_in_paper"] else f"reduced or changed, NOT the paper's setting: {changes}"
    print(printable(f"{result['recipe']} ({scale}), on {result['n']:,} test images"))
    for metric, figure in result["figures"].items():
        spread = (
            "one run"
            if figure["standard_error"] is None
            else f"± {figure['standard_error']:.1f} over {len(figure['values'])} runs"
        )
        print(f"  {metric}: ours {figure['mean']:.1f}% ({spread}); the paper {figure['paper']}%")
    print(f"  training took {', '.join(str(timedelta(seconds=round(each))) for each in result['seconds'])}")


def _describe(schedule: Schedule) -> str:
    epochs = schedule.epochs or 0
    drops = f"×{schedule.drop} at epochs {', '.join(f'{share * epochs:.0f}' for share in schedule.milestones)}"
    decay = drops if schedule.decay == "steps" else f"{schedule.decay} decay to ×{schedule.drop:g}"
    optimizer = {"sgd": "SGD with momentum 0.9", "adam": "Adam"}[schedule.optimizer]
    changes = [
        name if amount is True else f"{name} {amount:.3g}"
        for name, amount in schedule.augmentation.as_json().items()
        if amount
    ]
    return (
        f"{epochs:g} epochs, batch {schedule.batch}, {optimizer}, rate {schedule.rate}, {decay}, "
        f"weight decay {schedule.weight_decay:g}; {', '.join(changes) or 'no augmentation'}"
    )
