"""Trains an accelerated network with DistributedDataParallel, on one machine or several:

    torchrun --nproc-per-node 2 train_ddp.py weights.pt

Run with plain `python`, it takes the same steps in one process. The task is to tell which way an
image's stripes run. Group norm keeps the two runs equal: batch norm would see half of each batch.
"""

import os
import sys

import torch
from torch import distributed, nn

import opdock.torch

BATCH, SIDE, STEPS = 16, 48, 20


def make_batch() -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(2, (BATCH,))
    stripes = torch.sin(torch.arange(SIDE) + 6 * torch.rand(BATCH, 1, 1, 1)).expand(-1, 3, SIDE, -1)
    images = torch.where(labels.view(-1, 1, 1, 1) == 1, stripes, stripes.mT)
    return images + torch.randn(images.shape), labels


def main() -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.SiLU()),
        *(nn.Conv2d(32, 32, 3, stride=2, groups=32), nn.Conv2d(32, 64, 3), nn.SiLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 2)),
    )
    model: nn.Module = opdock.torch.accelerate(network)
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if processes > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    for step in range(STEPS):
        images, labels = (whole[rank::processes] for whole in make_batch())
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        if rank == 0:
            print(f"step {step:2}: loss {loss.item():.4f}")

    if rank == 0 and sys.argv[1:]:
        torch.save(network.state_dict(), sys.argv[1])
    if processes > 1:
        del model  # Or DDP's destructor would join the group's threads while it holds the GIL.
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
