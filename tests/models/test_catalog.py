import pytest
import torch
import torchvision
from backends import relative_error

from ondelet import InputError, create_model, list_models
from ondelet.models.blocks import convolution
from ondelet.models.hybrids import DataSetNorm


def parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "settings", "count"),
    [
        ("scat-resnet10", {"num_classes": 1000}, 12_768_744),
        ("scat-wrn12-8", {}, 10_778_762),
        ("scat-wrn19-8", {}, 23_123_210),
        ("wrn16-8", {}, 10_963_162),
        ("scat-fc", {}, 243 * 64 * 11_000 + 2 * 11_000**2 + 6 * 11_000 + 110_010),
        (
            "scat-sle",
            {"num_classes": 1000},
            (1251 + 2 * 1024 + 6) * 1024 + (1024 * 196 + 1524 + 4 + 1000) * 1524 + 1000,
        ),
        *(
            ("multipath", {"in_channels": 1, "paths": n}, count)
            for n, count in [(1, 34_192), (8, 263_610), (32, 1_050_186)]
        ),
        ("multipath", {"image_size": 32}, 787_898),
    ],
)
def test_the_papers_parameter_counts(name, settings, count):
    with torch.device("meta"):
        assert parameters(create_model(name, **settings)) == count


def test_resnet18_is_torchvisions_and_wavelet_cnn_is_small():
    with torch.device("meta"):
        assert parameters(create_model("resnet18", 1000)) == parameters(torchvision.models.resnet18())
    assert parameters(create_model("wavelet-cnn", 100)) <= 264_000


@pytest.mark.parametrize("name", list_models())
def test_every_model_adapts_and_learns(name):
    options = {} if name == "scat-linear" else {"width": 0.02}
    model = create_model(name, num_classes=7, in_channels=2, image_size=(35, 50), **options)
    scores = model(torch.rand(4, 2, 35, 50))
    torch.nn.functional.cross_entropy(scores, torch.arange(4)).backward()
    assert scores.shape == (4, 7)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    assert model.eval()(torch.rand(1, 2, 35, 50)).shape == (1, 7)


@pytest.mark.parametrize("channels", [4, 7, 13])
def test_a_narrow_strided_shortcut_has_the_right_gradient(channels):
    layer = convolution(channels, 2 * channels, size=1, stride=2)[0].to(memory_format=torch.channels_last)
    maps = torch.randn(128, channels, 8, 8).contiguous(memory_format=torch.channels_last)
    upstream = torch.randn(128, 2 * channels, 4, 4)
    layer(maps).backward(upstream)
    want = torch.einsum("noyx,niyx->oi", upstream.double(), maps[..., ::2, ::2].double())
    assert relative_error(layer.weight.grad.flatten(1), want) < 1e-5


def test_the_local_encoder_is_local_and_standardises_by_the_whole_set():
    model, batches = (create_model("scat-sle", image_size=64, J=2, width=0.01, pool=3), torch.rand(3, 4, 3, 64, 64))
    batches[1] *= 3
    for batch in batches:
        model(batch)
    maps = model.maps(batches.flatten(0, 1))
    torch.testing.assert_close(model.normalize.running_mean, maps.mean((0, 2, 3)))
    torch.testing.assert_close(model.normalize.running_var, maps.var((0, 2, 3)), rtol=0.01, atol=0)
    changed = batches[0].clone()
    changed[..., :8, :8] = 0
    for depth in (1, 2, 3):
        before, after = (model.eval().descriptors(x, depth) for x in (batches[0], changed))
        assert before.shape == (4, 10, 16, 16)
        assert (before - after)[..., 7:12, 7:12].abs().max() < 0.02 * (before - after).abs().max()


def test_unknown_names_and_options():
    with pytest.raises(InputError, match="scat-cnn"):
        create_model("vgg")
    with pytest.raises(InputError, match="no option depth"):
        create_model("scat-cnn", depth=3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_local_encoder_standardises_by_all_the_batches_so_far(dtype):
    maps = torch.randn(6, 16, 5, 8, 8, generator=torch.Generator().manual_seed(0))
    maps = (1e-3 * (maps + torch.arange(6.0).view(6, 1, 1, 1, 1))).to(dtype)  # each batch has another mean
    normalize = DataSetNorm(5)
    for batch in maps:
        normalize(batch.contiguous(memory_format=torch.channels_last))
    variance, mean = torch.var_mean(maps.float(), (0, 1, 3, 4))
    torch.testing.assert_close(normalize.running_mean, mean, rtol=1e-4, atol=0)
    torch.testing.assert_close(normalize.running_var, variance, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("size", "J"), [((32, 32), 2), ((22, 30), 2), ((28, 44), 3)])
def test_finer_puts_each_fine_coefficient_under_the_coarse_one_that_covers_it(size, J):
    images, cell = torch.rand(2, 1, *size, generator=torch.Generator().manual_seed(0)), 2 ** (J - 1)
    both = create_model("scat-cnn", 3, 1, size, J=J, finer=True)
    coarse, fine = (create_model("scat-cnn", 3, 1, size, J=each).maps(images) for each in (J, 1))
    first, rest = both.maps(images).split([coarse.shape[1], 9 * cell**2], 1)
    assert torch.equal(first, coarse) and both(images).shape == (2, 3)
    assert torch.equal(rest[:, :, 2, 1], fine[:, :, 2 * cell : 3 * cell, cell : 2 * cell].flatten(1))
