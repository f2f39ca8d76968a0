"""The commands and their flags."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ondelet
from ondelet.cli import output
from ondelet.cli.flags import (
    AsJson,
    Data,
    Device,
    Options,
    Overwrite,
    Resume,
    RunFolder,
    Skip,
    StrictGroup,
    parse_options,
    parse_size,
    with_data_flags,
)
from ondelet.errors import InputError
from ondelet.progress import printable

MaxFalseAlarmRate = Annotated[
    float | None, Option(metavar="RATE", help="Instead of --catch: the largest fraction of good images not to pass.")
]

app = typer.Typer(
    cls=StrictGroup,
    help="Image classifiers from few examples, on fast wavelet scattering. Start with: ondelet demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(out: Annotated[Path | None, Option(help="Also save the run here.")] = None, as_json: AsJson = False) -> None:
    """Train and score a classifier on a built-in sample of Fashion-MNIST."""
    sample = Path(ondelet.__file__).parent / "data" / "sample" / "fashion-mnist.npz"
    output.print_trained(ondelet.train(sample, out, progress=True), out, as_json)
    if not as_json:
        print("Next, your own images, in one folder a class: ondelet train FOLDER --out runs/mine")


@app.command()
@with_data_flags
def train(
    data: Data,
    out: Annotated[Path | None, Option(help="The new folder to save the run in.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what was understood of DATA.")] = False,
    model: Annotated[str, Option(help="auto, or a name from `ondelet info`.")] = "auto",
    per_class: Annotated[int | None, Option(help="Train on only this many images of each class.")] = None,
    seed: Annotated[int, Option(help="Decides the draw, a network's randomness and shuffled folds.")] = 0,
    shuffle: Annotated[
        bool, Option("--shuffle", help="Random folds and draws, as in most papers, not contiguous ones in name order.")
    ] = False,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="Blend with a pretrained network: dinov2, a timm name or a folder.")
    ] = None,
    normal: Annotated[str | None, Option(metavar="CLASS", help="The good class, given only above a threshold.")] = None,
    catch: Annotated[
        float | None, Option(metavar="RATE", help="The share of the other classes to catch. [default: 0.95]")
    ] = None,
    max_false_alarm_rate: MaxFalseAlarmRate = None,
    minutes: Annotated[float | None, Option(help="Train a network too, within this time.")] = None,
    epochs: Annotated[float | None, Option(help="Train a network for this many epochs.")] = None,
    augment: Annotated[str, Option(help="A network's flips: auto, none, no-flips, mirror, flips or all.")] = "auto",
    option: Options = None,
    device: Device = "auto",
    resume: Resume = False,
    overwrite: Overwrite = False,
    skip_unreadable: Skip = False,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log a network for TensorBoard.")] = False,
    as_json: AsJson = False,
    **data_options: Any,
) -> None:
    """Train a classifier, and score it on images that played no part in it."""
    if out is None and not dry_run:
        raise InputError("Pass --out with a new folder for the run, or --dry-run.")
    result = ondelet.train(  # type: ignore[call-overload, misc]
        data,
        out,
        model=model,
        per_class=per_class,
        seed=seed,
        shuffle=shuffle,
        backbone=backbone,
        normal=normal,
        catch=catch,
        max_false_alarm_rate=max_false_alarm_rate,
        minutes=minutes,
        epochs=epochs,
        augment=augment,
        options=parse_options(option),
        device=device,
        resume=resume,
        overwrite=overwrite,
        skip_unreadable=skip_unreadable,
        tensorboard=tensorboard,
        progress=True,
        dry_run=dry_run,
        **data_options,
    )
    if not output.is_main_process():
        return
    if not dry_run:
        output.print_trained(result, out, as_json, suggest_backbone=backbone is None)
    elif as_json:
        output.print_json(asdict(result))
    else:
        print(result)


@app.command()
@with_data_flags
def evaluate(
    run: RunFolder,
    data: Data,
    report: Annotated[Path | None, Option(help="Also write the report on these images, to this HTML file.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what is already at --report.")] = False,
    skip_unreadable: Skip = False,
    as_json: AsJson = False,
    **data_options: Any,
) -> None:
    """Score a run on DATA's test split, or on all of it, less the images that it trained on and their retakes."""
    loaded = ondelet.load(run)
    scores = loaded.evaluate(data, skip_unreadable, report=report, overwrite=overwrite, **data_options).summary()
    if as_json:
        output.print_json(scores)
        return
    output.print_verdict(scores)
    output.print_scores(scores, loaded)
    if report:
        print(printable(f"Its report: {report}"))


@app.command()
def set_threshold(
    run: RunFolder,
    catch: Annotated[float | None, Option(metavar="RATE", help="The fraction of the defects to catch.")] = None,
    max_false_alarm_rate: MaxFalseAlarmRate = None,
    as_json: AsJson = False,
) -> None:
    """Move the threshold of a run that was trained with --normal, and rewrite its scores and report."""
    from ondelet.runs.run import edit_run

    with edit_run(run) as loaded:
        loaded.set_threshold(catch=catch, max_false_alarm_rate=max_false_alarm_rate)
    output.print_new_threshold(loaded, run, as_json)


@app.command()
def predict(
    run: RunFolder,
    paths: Annotated[list[str], Argument(help="Image files or folders; or - for a path a line on standard input.")],
    probabilities: Annotated[bool, Option("--probabilities", help="Give every class's probability.")] = False,
    maps: Annotated[Path | None, Option(metavar="DIR", help="Draw each image's evidence into this folder.")] = None,
    skip_unreadable: Skip = False,
    as_json: AsJson = False,
) -> None:
    """Print each image's class and confidence, whether it is unfamiliar and, with --normal, its status, as CSV."""
    from ondelet.cli.predictions import Predictor

    if "-" in paths and len(paths) > 1:
        raise InputError("- reads the paths from standard input; give it alone.")
    if paths == ["-"] and sys.stdin is None:
        raise InputError("- reads the paths from standard input, which is closed.")
    predictor = Predictor(ondelet.load(run), probabilities, maps, skip_unreadable)
    if paths == ["-"]:
        predictor.serve(map(os.fsdecode, sys.stdin.buffer), as_json)
    else:
        predictor.print_all(paths, as_json)


@app.command()
@with_data_flags
def features(
    data: Data,
    out: Annotated[Path, Option(help="The .npz file to write.")],
    J: Annotated[int, Option("--J", "-J", help="Scales: coefficients are averaged over 2^J pixels.")] = 3,
    L: Annotated[int, Option("--L", "-L", help="Angles.")] = 8,
    max_order: Annotated[int, Option(help="1 or 2.")] = 2,
    size: Annotated[str | None, Option(help="Resize the images first: SIDE or HEIGHTxWIDTH.")] = None,
    oversampling: Annotated[int, Option(help="Make the maps 2^this times finer.")] = 0,
    border: Annotated[str, Option(help="reflect or periodic.")] = "reflect",
    global_average: Annotated[bool, Option("--global-average", help="Keep only each map's mean.")] = False,
    log: Annotated[bool, Option("--log", help="Take the logarithm of orders 1 and 2.")] = False,
    overwrite: Overwrite = False,
    skip_unreadable: Skip = False,
    **data_options: Any,
) -> None:
    """Write scattering coefficients, with file names, labels and the path table."""
    layer = ondelet.Scattering2D(
        J, None, L, max_order, oversampling=oversampling, border=border, global_average=global_average
    )
    shape = ondelet.write_features(
        data,
        out,
        layer,
        size=parse_size(size),
        log=log,
        overwrite=overwrite,
        skip_unreadable=skip_unreadable,
        **data_options,
    )
    print(printable(f"Wrote features of shape {shape} to {out}"))


@app.command()
def export(
    run: RunFolder,
    out: Annotated[Path, Option(help="A file name that ends in .onnx or .pt2.")],
    overwrite: Overwrite = False,
    all_outputs: Annotated[
        bool, Option("--all-outputs", help="Make a .pt2 file return decision and unfamiliar without --normal too.")
    ] = False,
) -> None:
    """Write a run as an ONNX or torch.export file that needs no ondelet."""
    loaded = ondelet.load(run)
    difference = ondelet.export(loaded, out, overwrite, all_outputs=all_outputs)
    shape = f"(N, {loaded.preprocessing.channels}, H, W)"
    print(printable(f"Wrote {out}. It takes float32 images of any size, {shape}, with white at 1."))
    print(f"Its probabilities were within {max(difference, 1e-7):.0e} of the run's on trial images.")


@app.command()
def reproduce(
    recipe: Annotated[str | None, Argument(help="A name from --list.")] = None,
    show_list: Annotated[
        bool, Option("--list", help="Show the recipes, or the one named, and their schedules.")
    ] = False,
    data: Annotated[str | None, Option(help="Use this DATA instead of the recipe's named set.")] = None,
    width: Annotated[float | None, Option(help="Multiply the network's widths by this.")] = None,
    epochs: Annotated[float | None, Option(help="Train for this many epochs instead.")] = None,
    scale: Annotated[float | None, Option(help="Multiply both widths and epochs by this, unless given.")] = None,
    repeats: Annotated[int | None, Option(help="This many draws, folds or repeats instead.")] = None,
    per_class: Annotated[int | None, Option(help="Draw this many training images of each class instead.")] = None,
    size: Annotated[int | None, Option(help="Resize the images to this side instead.")] = None,
    option: Options = None,
    model: Annotated[str | None, Option(help="Train this model instead.")] = None,
    encoder: Annotated[Path | None, Option(help="A scat-sle run, for the caltech101-f recipes.")] = None,
    out: Annotated[Path | None, Option(help="Save each repeat's run and checkpoints under this folder.")] = None,
    resume: Resume = False,
    seed: Annotated[int, Option(min=0, help="The first repeat's seed.")] = 0,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Run an experiment of the papers, and print our figure beside theirs."""
    from ondelet.cli import recipes
    from ondelet.recipes import running

    if show_list or recipe is None:
        recipes.print_list([running.find_recipe(recipe)] if recipe else list(running.RECIPES.values()), as_json)
        return
    changes = running.Changes(data, scale, epochs, repeats, per_class, size, parse_options(option), model, width)
    result = running.reproduce(recipe, changes, encoder=encoder, out=out, device=device, seed=seed, resume=resume)
    if output.is_main_process():
        (output.print_json if as_json else recipes.print_result)(result)


@app.command()
def analyze(
    run: RunFolder,
    data: Annotated[str | None, Argument(help="Also score on this DATA with the layer thresholded.")] = None,
    out: Annotated[Path | None, Option(help="Draw the figures into this .png, .svg or .pdf file.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show how a run's first learned layer treats angles, as the first paper does."""
    from ondelet.cli import analysis

    analysis.analyze(run, data, out, overwrite, as_json)


@app.command()
def reconstruct(
    image: Annotated[Path, Argument(help="An image file.")],
    out: Annotated[Path | None, Option(help="Save the image and its reconstructions side by side.")] = None,
    J: Annotated[list[int] | None, Option("--J", "-J", help="Scales; may be repeated. [default: 2, 3, 4]")] = None,
    max_order: Annotated[list[int] | None, Option(help="Order; may be repeated. [default: 1, 2]")] = None,
    size: Annotated[str | None, Option(help="Resize first: SIDE or HEIGHTxWIDTH. [default: at most 128]")] = None,
    steps: Annotated[int, Option(min=1, help="Of gradient descent.")] = 500,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Recover an image from its scattering coefficients, and report the PSNR."""
    from ondelet.cli import analysis

    layers = [
        ondelet.Scattering2D(scales, max_order=order) for order in max_order or (1, 2) for scales in J or (2, 3, 4)
    ]
    analysis.reconstruct(image, layers, parse_size(size), steps, out, overwrite, as_json)


@app.command()
def info(
    run: Annotated[Path | None, Argument(help="Describe this run instead.")] = None, as_json: AsJson = False
) -> None:
    """Show versions, back ends and models, or what a run holds."""
    from ondelet.cli.info import describe_installation, describe_run

    facts = describe_run(ondelet.load(run)) if run else describe_installation()
    if as_json:
        output.print_json(facts)
        return
    for name, value in facts.items():
        print(printable(f"{name.replace('_', ' '):<22}{', '.join(value) if isinstance(value, list) else value}"))
