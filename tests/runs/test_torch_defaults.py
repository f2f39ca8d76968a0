"""The caller's PyTorch settings change no result, and are in force again after each call."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest
import torch
from pictures import striped_set

import ondelet
from ondelet import workflow
from ondelet.torch_defaults import with_torch_defaults

TRAINING_DATA, TEST_DATA = striped_set(5, size=(16, 16)), striped_set(2, seed=1, size=(16, 16))
NETWORK = {"model": "plain-cnn", "epochs": 2, "options": {"width": 0.1}, "augment": "none"}


@contextmanager
def use_unusual_settings():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def get_settings():
    return (
        torch.get_default_dtype(),
        torch.get_default_device().type,
        torch.is_autocast_enabled("cpu"),
        torch.is_inference_mode_enabled(),
    )


def compute_results(directory, options):
    ondelet.train(TRAINING_DATA, directory, per_class=3, device="cpu", **options)
    run, images = ondelet.load(directory), TEST_DATA[0]
    return {
        "probabilities": run.predict_proba(images),
        "confidences": [prediction.confidence for prediction in run.classify(images)],
        "evaluation": run.evaluate(TEST_DATA).probabilities,
        "evidence": [explanation.evidence for explanation in run.explain(images[:2])],
    }


@pytest.mark.parametrize("options", [{}, NETWORK], ids=["linear", "network"])
def test_results_do_not_depend_on_the_callers_settings(tmp_path, options):
    with use_unusual_settings():
        actual = compute_results(tmp_path / "unusual", options)
        assert get_settings() == (torch.float64, "meta", True, True)
    np.testing.assert_equal(actual, compute_results(tmp_path / "standard", options))


def test_a_pt2_export_with_all_outputs_does_not_depend_on_the_callers_settings(tmp_path):
    run = ondelet.train(TRAINING_DATA, per_class=3, device="cpu", **NETWORK)
    with use_unusual_settings():
        ondelet.export(run, tmp_path / "model.pt2", all_outputs=True)
    images = np.stack([TRAINING_DATA[0][0], np.zeros((16, 16), np.uint8)])
    exported = torch.export.load(tmp_path / "model.pt2").module()
    probabilities, decision, unfamiliar = exported(torch.from_numpy(images[:, None]) / 255)
    predictions = list(run.classify(images))
    np.testing.assert_allclose(probabilities, run.predict_proba(images), atol=1e-5)
    assert [run.class_names[index] for index in decision] == [prediction.label for prediction in predictions]
    assert unfamiliar.tolist() == [prediction.unfamiliar for prediction in predictions] and unfamiliar[1]


def test_the_callers_settings_apply_between_the_steps_of_a_generator():
    @with_torch_defaults
    def iterate_settings():
        yield get_settings()
        yield get_settings()

    with use_unusual_settings():
        pairs = [(inside, get_settings()) for inside in iterate_settings()]
    assert pairs == [((torch.float32, "cpu", False, False), (torch.float64, "meta", True, True))] * 2


def test_the_last_of_two_concurrent_calls_restores_the_dtype():
    second_started, first_finished = Event(), Event()

    @with_torch_defaults
    def run_second():
        second_started.set()
        first_finished.wait(10)
        return torch.get_default_dtype()

    @with_torch_defaults
    def run_first(pool):
        future = pool.submit(run_second)
        second_started.wait(10)
        return future

    with use_unusual_settings(), ThreadPoolExecutor(1) as pool:
        second = run_first(pool)
        first_finished.set()
        assert second.result() == torch.float32 and torch.get_default_dtype() == torch.float64


def test_no_module_creates_a_tensor_at_import():
    """Modules are imported outside the entry points, so such a tensor would take the caller's dtype and device."""
    modules = [module for name, module in sys.modules.items() if name.startswith("ondelet.")]
    assert workflow in modules
    constants = [(module.__name__, *item) for module in modules for item in vars(module).items()]
    assert not [(module, name) for module, name, value in constants if isinstance(value, torch.Tensor)]
