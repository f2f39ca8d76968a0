import torch
from torch.nn.functional import pad

from ondelet.data.augmentation import Augmentation


def test_shift_and_mirror_are_the_papers_pad_crop_and_flip():
    image = torch.rand(1, 3, 8, 12)
    padded = pad(image, [3, 3, 2, 2], "reflect")[0]
    crops = torch.stack([padded[:, r : r + 8, c : c + 12] for r in range(5) for c in range(7)])
    crops = torch.cat([crops, crops.flip(-1)]).flatten(1)
    outputs = Augmentation(mirror=True, shift=0.25)(image.expand(1000, -1, -1, -1)).flatten(1)
    matches = (outputs[:, None] == crops).all(2)
    assert matches.any(1).all() and matches.any(0).all()


def test_all_flips_give_the_eight_symmetries_of_a_square():
    outputs = Augmentation(True, True, True)(torch.rand(1, 1, 5, 5).expand(200, -1, -1, -1))
    assert len(outputs.unique(dim=0)) == 8


def test_retouching_follows_the_images_own_scale():
    images, retouch = (
        torch.rand(4, 3, 8, 8),
        Augmentation(rotation=10, brightness=0.5, contrast=0.5, colour=0.5, erase=0.5),
    )
    torch.manual_seed(1)
    bright = retouch(images)
    torch.manual_seed(1)
    torch.testing.assert_close(retouch(images / 16) * 16, bright)
    assert not torch.allclose(bright, images, atol=0.1)


def test_a_share_of_colour_images_turns_grey_and_other_bands_are_kept():
    images = torch.rand(2000, 3, 2, 2)
    outputs = Augmentation(grey=0.2)(images)
    is_changed = (outputs != images).flatten(1).any(1)
    assert 340 < is_changed.sum() < 460
    torch.testing.assert_close(outputs[is_changed], images[is_changed].mean(1, keepdim=True).expand(-1, 3, -1, -1))
    bands = torch.rand(20, 4, 2, 2)
    assert Augmentation(grey=1)(bands).equal(bands)
