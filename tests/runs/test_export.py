"""Exports against `predict`, on images of sizes that the run did not train on."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import ondelet
from ondelet.runs import onnx_file

SAVED = Path(__file__).parents[1] / "training" / "saved_runs"


def export_and_load(run, file):
    ondelet.export(run, file)
    if file.suffix == ".onnx":
        onnx.checker.check_model(file, full_check=True)
        session = onnxruntime.InferenceSession(file)
        return lambda images: session.run(None, {"images": images})
    module = torch.export.load(file).module()
    return lambda images: torch.utils._pytree.tree_leaves(module(torch.from_numpy(images)))


def as_input(images):
    return (images.reshape(*images.shape[:3], -1).transpose(0, 3, 1, 2) / 255).astype(np.float32, order="C")


def noise(count, size, channels=3):
    return np.random.default_rng(0).integers(0, 256, (count, *size, channels), np.uint8)


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_any_size_is_resized_as_predict_does(suffix, tmp_path, capfd):
    run = ondelet.load(SAVED / "1" / "scat-linear")
    exported = export_and_load(run, tmp_path / f"model.{suffix}")
    assert capfd.readouterr() == ("", "")
    height, width = run.preprocessing.size
    for count, size in enumerate([(height, width), (height, 47), (9, width), (131, 7), (5, 5), (200, 301)], 1):
        images = noise(count, size)
        (probabilities,), expected = exported(as_input(images)), run.predict_proba(images)
        np.testing.assert_allclose(probabilities, expected, atol=1e-4, err_msg=str(size))


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_a_run_that_crops_does_so_unless_the_image_has_its_size(suffix, tmp_path):
    whole = ondelet.load(SAVED / "1" / "plain-cnn")
    cropping = replace(whole, preprocessing=replace(whole.preprocessing, crop=0.875))
    exported = export_and_load(cropping, tmp_path / f"model.{suffix}")
    height, width = whole.preprocessing.size
    for size in [(height, 33), (41, width), (12, 12), (28, 45), (61, 36), (height, width)]:  # some sides end in .5
        images, run = noise(2, size), whole if size == (height, width) else cropping
        np.testing.assert_allclose(exported(as_input(images))[0], run.predict_proba(images), atol=1e-5)
    assert abs(whole.predict_proba(images) - cropping.predict_proba(images)).max() > 1e-4


def test_a_full_resolution_run_matches_in_onnx_on_textured_and_uniform_frames(tmp_path):
    run = ondelet.load(SAVED / "2" / "inspector")
    exported = export_and_load(run, tmp_path / "model.onnx")
    with np.load(SAVED / "2" / "expected.npz") as expected:
        images = expected["images"]
    uniform_frames = np.stack([np.full_like(images[0], level) for level in (0, 40, 255)])
    for stack in (images, images[:, 5:, :-14], images.repeat(2, 2), uniform_frames):
        predictions = list(run.classify(stack))
        probabilities, decision, unfamiliar = exported(as_input(stack))
        np.testing.assert_allclose(probabilities, run.predict_proba(stack), atol=1e-4)
        assert [run.class_names[index] for index in decision] == [each.label for each in predictions]
        assert unfamiliar.tolist() == [each.unfamiliar for each in predictions]


def test_onnx_centres_a_uniform_frame_exactly(tmp_path):
    """The unfamiliar test divides this residual by 1e-4. A one-pass mean leaves about 1e-4."""

    class Centre(torch.nn.Module):
        def forward(self, images):
            return images - images.mean((2, 3), keepdim=True), images.mean((2, 3))

    levels = torch.tensor([[-2.3376], [2.9338]])
    frames = levels[:, :, None, None].repeat(1, 1, 200, 210)
    dynamic_axes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(Centre().eval(), (frames,), dynamic_shapes=(dynamic_axes,))
    onnx_file.save(onnx_file.convert(program, ["residuals", "means"]), tmp_path / "model.onnx", "")
    residuals, means = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": frames.numpy()})
    assert not residuals.any() and np.array_equal(means, levels)


def test_an_operator_that_onnx_lacks_is_named(tmp_path):
    run = ondelet.load(SAVED / "1" / "plain-cnn")
    run.model.models[0] = torch.nn.Flatten()
    run.model.models[0].register_forward_hook(lambda _, __, output: torch.special.zeta(output[:, :3], 2))
    with pytest.raises(ondelet.InputError, match=r"cannot convert plain-cnn to ONNX .*zeta.*export it as \.pt2"):
        ondelet.export(run, tmp_path / "model.onnx")


def test_a_failed_write_of_a_pt2_file_names_its_cause(tmp_path):
    resource = pytest.importorskip("resource")
    run, limits = ondelet.load(SAVED / "1" / "plain-cnn"), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ondelet.InputError, match="format 1"):
        ondelet.export(run, tmp_path / "model.pt2", all_outputs=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # writes then fail as they do on a full disk
    try:
        with pytest.raises(OSError, match=r"model\.pt2") as error:
            ondelet.export(run, tmp_path / "model.pt2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG and not list(tmp_path.iterdir())
