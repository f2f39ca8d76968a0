"""A pretrained network beside scattering: a tiny one with random weights, and the real one where it can be had."""

import errno
import json
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from pictures import striped_set

import ondelet
from ondelet import InputError
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Sample
from ondelet.data.scanning import scan_images
from ondelet.evaluation.mixing import share_by_squared_error
from ondelet.features.pretrained import HubUnavailableError, find_pretrained
from ondelet.features.source import FeatureRequest
from ondelet.features.sources import backbone
from ondelet.sklearn import ScatteringClassifier
from ondelet.training.linear import learner, source_learner


def save_tiny(folder, name, **arguments):
    folder.mkdir()
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model(name, **arguments), folder, model_args=arguments, safe_serialization=True)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("backbones") / "tiny", "test_vit", depth=2)


@pytest.fixture
def share(monkeypatch):
    """Fix the backbone's share."""
    return lambda value: monkeypatch.setattr(learner, "share_by_squared_error", lambda *_: value)


def test_the_run_is_self_contained_and_each_image_passes_once(tiny, tmp_path, monkeypatch, share):
    passed, run_network = [], backbone._compute_layers
    monkeypatch.setattr(
        backbone, "_compute_layers", lambda *arguments: passed.append(len(arguments[1])) or run_network(*arguments)
    )
    share(0.5)
    copy = shutil.copytree(tiny, tmp_path / "tiny")
    images, labels = striped_set(5, size=(20, 44))
    run = ondelet.train((images, labels), backbone=copy)
    assert sum(passed) == 1 + 15  # a blank trial, and then the images
    assert run.model_name == "scat-linear + tiny" and set(run.scores["halves"]) == {"scat-linear", "tiny"}
    run.save(tmp_path / "run")
    shutil.rmtree(copy)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    np.testing.assert_allclose(
        ondelet.load(tmp_path / "run").predict_proba(images), run.predict_proba(images), atol=1e-6
    )
    assert next(run.explain(images[:1])).evidence.shape == (20, 44)


def test_a_dropped_half_is_scored_but_not_kept(tiny, tmp_path, share):
    share(0.0)
    run = ondelet.train(striped_set(8), tmp_path, per_class=4, backbone=tiny)
    assert run.model_name == "scat-linear" and run.scores["halves"]["scat-linear"]["accuracy"] == run.scores["accuracy"]
    assert "tiny</bdi> (adds nothing" in (tmp_path / "report.html").read_text("utf-8")
    assert not any("network" in name for name in ondelet.load(tmp_path).model.state_dict())


def test_the_share_follows_the_evidence():
    labels = torch.arange(60) % 3
    good, also_good, noise = (strength * torch.eye(3)[labels] + 0.2 * torch.randn(60, 3) for strength in (1, 1, 0))
    assert share_by_squared_error(good, noise, labels, 60, 0.85) == 0
    assert share_by_squared_error(noise, good, labels, 60, 0.85) == 1
    assert 0.3 < share_by_squared_error(good, also_good, labels, 60, 0.85) < 0.8


@pytest.mark.parametrize(("bands", "dtype", "scale"), [(1, np.uint16, 16), (2, np.float32, 1e-3), (7, np.int16, -2)])
def test_scientific_images_reach_the_network_at_its_usual_scale(tiny, share, bands, dtype, scale):
    share(1.0)
    images, labels = striped_set(6)
    images = (scale * np.stack([np.roll(images, band, 2) for band in range(bands)], -1).astype(float)).astype(dtype)
    run = ScatteringClassifier(backbone=str(tiny)).fit(images, labels).run_
    source, seen = run.model.models[0].features, []
    source.network.patch_embed.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    run.predict(images)
    assert abs(torch.cat(seen).mean()) < 0.1 and 0.5 < torch.cat(seen).std() < 1.5


def test_a_convolutional_network_with_many_images_exports(tmp_path, monkeypatch, share):
    share(1.0)
    monkeypatch.setattr(source_learner, "_SEARCH_IMAGES", 12)
    run = ondelet.train(striped_set(12), per_class=8, backbone=save_tiny(tmp_path / "cnn", "test_resnet"))
    assert run.model_name == "cnn" and run.scores["accuracy"] > 0.6
    assert ondelet.export(run, tmp_path / "model.pt2") < 1e-4


def test_what_cannot_be_loaded_gets_one_message_before_any_work(tiny, tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    pickled = shutil.copytree(tiny, tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    for name, words in {
        "dinov9": "not dinov2",
        "resnet18.nope": "not dinov2",
        "dinov2": "Cannot reach",
        pickled: "run code",
    }.items():
        with pytest.raises(InputError, match=words):
            ondelet.train("no such data", backbone=name)
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"\[pretrained\]"):
        ondelet.train("no such data", backbone="dinov2")


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), RuntimeError("I/O error:\nNo space left on device")]
)
def test_a_full_disk_during_a_download_is_named(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(InputError, match=r"\ACannot download .*HF_HOME.*No space left on device\Z"):
        find_pretrained("dinov2")


@pytest.mark.parametrize(
    ("name", "arguments", "expected_size"),
    [
        ("hiera_tiny_224", {"embed_dim": 8, "stages": [1, 1, 1, 1]}, [224, 224]),  # cannot normalize its maps
        ("halonet26t", {}, [256, 256]),  # its attention blocks must divide the maps
    ],
)
def test_a_network_that_restricts_its_input_or_options_works(tmp_path, name, arguments, expected_size):
    _, info = scan_images([Sample(np.zeros((20, 44, 1), np.uint8), "blank")])
    preprocessing = Preprocessing.choose(info, 16, 32, 2)
    pretrained = find_pretrained(save_tiny(tmp_path / name, name, **arguments))
    source = backbone.BackboneSource.offer(FeatureRequest(preprocessing, info, backbone=pretrained))
    assert source.options()["input_size"] == expected_size
    restored = backbone.BackboneSource(1, preprocessing.size, **json.loads(json.dumps(source.options())))
    restored.load_state_dict(source.state_dict())
    images = torch.rand(1, 1, *preprocessing.size)
    torch.testing.assert_close(restored(images, source.blocks), source(images, source.blocks))


def test_a_network_that_fails_without_a_message_is_refused_with_the_failed_line(tiny, monkeypatch):
    def fail(_, images, **__):
        torch._assert(images.shape[-1] % 7 == 99, "")

    monkeypatch.setattr(timm.models.VisionTransformer, "forward_intermediates", fail)
    with pytest.raises(InputError, match=r"tiny gives no features for a 3×160×160 image.*AssertionError.*% 7 == 99"):
        ondelet.train(striped_set(3), backbone=tiny, dry_run=True)


@pytest.mark.parametrize("change", [{"architecture": "hf-hub:a/b"}, {"arguments": {"checkpoint_path": "a.bin"}}])
def test_a_saved_run_cannot_point_elsewhere(tiny, tmp_path, share, change):
    share(1.0)
    ondelet.train(striped_set(4), per_class=2, backbone=tiny).save(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["models"][0]["options"] |= change
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        ondelet.load(tmp_path)


def test_dinov2_gives_timms_features_and_knows_clothes():
    try:
        pretrained = find_pretrained("dinov2")
    except HubUnavailableError as error:
        pytest.skip(str(error))
    with np.load(f"{ondelet.__path__[0]}/data/sample/fashion-mnist.npz") as sample:
        rows = np.concatenate([np.flatnonzero(sample["y_train"] == label)[:4] for label in (1, 5, 8)])
        images, labels = sample["x_train"][rows], sample["y_train"][rows]
    run = ondelet.train((images, labels), per_class=2, shuffle=True, backbone="dinov2", device="cpu")
    assert run.scores["halves"]["dinov2"]["accuracy"] == 1

    source, image = run.model.models[-1].features, torch.tensor(images[:1, None]) / 255
    overlay = {"file": str(pretrained.weights)}
    oracle = timm.create_model(pretrained.architecture, True, pretrained_cfg_overlay=overlay, img_size=224).eval()
    mean, std = (torch.tensor(oracle.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    resized = torch.nn.functional.interpolate(image, 224, mode="bicubic", antialias=True)
    with torch.no_grad():
        torch.testing.assert_close(source(image, [(0, "class")])[0], oracle((resized - mean) / std), atol=1e-3, rtol=0)
