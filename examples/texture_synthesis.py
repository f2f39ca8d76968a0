"""New textures with the scattering statistics of a given one: python texture_synthesis.py [IMAGE] [--out FILE]"""

import argparse

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import ondelet
from ondelet.analysis.plots import plot_images

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="a photograph of a texture; by default, foliage from scikit-learn")
parser.add_argument("--out", default="texture.png")
parser.add_argument("--side", type=int, default=128, help="pixels; a multiple of 16")
parser.add_argument("--steps", type=int, default=300)
arguments = parser.parse_args()

if arguments.image:
    photograph = Image.open(arguments.image)
else:
    photograph = Image.fromarray(load_sample_image("china.jpg")[299:, 384:512])
square = ImageOps.fit(photograph.convert("L"), (arguments.side, arguments.side))
texture = torch.from_numpy(np.array(square)) / 255

# The global average forgets where things are. Logarithms weigh weak coefficients like strong ones.
scattering = ondelet.Scattering2D(J=4, border="periodic", global_average=True)
statistics = torch.nn.Sequential(scattering, ondelet.LogScattering(scattering))
target = statistics(texture)

torch.manual_seed(0)
noise = texture.mean() + texture.std() * torch.randn_like(texture)
image = noise.clone().requires_grad_()
optimizer = torch.optim.Adam([image], 0.3 * texture.std().item())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.steps)
for _ in range(arguments.steps):
    optimizer.zero_grad()
    (statistics(image) - target).square().sum().backward()
    optimizer.step()
    schedule.step()

before, after = ((statistics(each) - target).abs().mean().item() for each in (noise, image))
print(f"The statistics' mean error fell from {before:.2%} to {after:.2%}")
plot_images({"Texture": texture, "Start": noise, "Synthesis": image}).savefig(arguments.out)
