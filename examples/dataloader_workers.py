"""Scatter freshly augmented batches in DataLoader workers, while the main process trains on the ones before."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

import ondelet

scattering = ondelet.Scattering2D(J=1)


def augment_and_scatter(samples):
    """Runs in a worker. A whole batch fills the kernels' vectors, which one image at a time does not."""
    images, labels = default_collate(samples)
    return scattering(images + 0.05 * torch.randn_like(images)), labels


def main():
    digits = load_digits()
    images, labels = torch.tensor(digits.images, dtype=torch.float32) / 16, torch.tensor(digits.target)
    torch.manual_seed(0)
    loader = DataLoader(
        TensorDataset(images[:1200], labels[:1200]),
        batch_size=100,
        shuffle=True,
        num_workers=2,  # each computes on one thread
        collate_fn=augment_and_scatter,
        persistent_workers=True,  # so that each loads the kernels once
    )

    test_features = scattering(images[1200:])
    width = test_features[0].numel()
    model = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(width), nn.Linear(width, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(10):
        for features, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(features), targets).backward()
            optimizer.step()

    right = model.eval()(test_features).argmax(1) == labels[1200:]
    print(f"Test accuracy {right.float().mean():.0%}")


if __name__ == "__main__":  # spawned workers import this file
    main()
