"""Networks train on a CUDA device from a captured graph."""

from unittest.mock import patch

import pytest
import torch
from backends import needs_gpu
from pictures import striped_set

import ondelet

pytestmark = needs_gpu


@pytest.mark.parametrize("model", ["scat-cnn", "scat-wrn12-8", "wavelet-cnn", "multipath"])
def test_network_trains_by_replaying_a_captured_graph(model):
    graph_type = torch.cuda.CUDAGraph
    with patch.object(graph_type, "replay", autospec=True, side_effect=graph_type.replay) as replay:
        run = ondelet.train(striped_set(20), model=model, epochs=140, per_class=10, augment="no-flips", device="cuda")
    assert replay.call_count > 0.9 * run.training["steps"]
    assert run.scores["accuracy"] > 0.9
