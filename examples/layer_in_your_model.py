"""Scattering as the first layer of your own PyTorch model, on scikit-learn's 8×8 digits."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import ondelet

digits = load_digits()
images, labels = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16, torch.tensor(digits.target)

torch.manual_seed(0)
scattering = ondelet.Scattering2D(J=1)  # (N, 1, 8, 8) -> (N, 1, 9, 4, 4)
channels = len(scattering.paths)
model = nn.Sequential(
    scattering,
    nn.Flatten(1, 2),
    nn.BatchNorm2d(channels),
    nn.Conv2d(channels, 32, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * 2 * 2, 10),
)

optimizer = torch.optim.Adam(model.parameters(), 0.01)
for batch in torch.randint(1200, (300, 64)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
    optimizer.step()

right = model.eval()(images[1200:]).argmax(1) == labels[1200:]
print(f"Test accuracy {right.float().mean():.0%}")
