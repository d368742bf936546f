"""Times whole training steps, with and without opdock.torch.accelerate.

Each contestant is a process of its own, and they take turns, step by step. A step is the forward
pass, the loss, the backward pass and SGD with momentum. PyTorch's model and input are
channels-last, and opdock gets them as they come. A gap is the largest relative difference between
the two's first losses.

    f32        both are in f32
    autocast   both are under torch.autocast
    precision  opdock has precision="bf16", and PyTorch is in f32
    compile    opdock is torch.compile's backend, and PyTorch is in f32 and not compiled
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from multiprocessing.connection import Connection
from typing import NamedTuple

NETWORKS = "resnet50:16 efficientnet_b0:16 convnext_tiny:8 vit_tiny_patch16_224:16 unet:2 yolo11n:4"
COMPARED_STEPS = 3


class Race(NamedTuple):
    network: str
    batch: int
    mode: str
    threads: int


class Step(NamedTuple):
    loss: float
    ms: float
    peak_megabytes: float


def train(is_ours: bool, race: Race, parent: Connection) -> None:
    """Takes a step whenever it is told to."""
    import torch
    from trained_networks import make_task

    torch.set_num_threads(race.threads)
    torch.manual_seed(0)
    model, input, loss_of = make_task(race.network, race.batch)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9)
    if is_ours:
        import opdock.torch

        if race.mode == "compile":
            model = torch.compile(model, backend="opdock")
        else:
            opdock.torch.accelerate(model, precision="bf16" if race.mode == "precision" else None)
    elif input.dim() == 4:
        model.to(memory_format=torch.channels_last)
        input = input.contiguous(memory_format=torch.channels_last)
    parent.send("ready")
    while parent.recv():
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=race.mode == "autocast"):
            loss = loss_of(model(input))
        loss.backward()
        optimizer.step()
        ms = 1e3 * (time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        parent.send((loss.item(), ms, peak))


def take_turns(race: Race, steps: int) -> list[list[Step]]:
    """Returns opdock's steps and PyTorch's."""
    spawn, children = multiprocessing.get_context("spawn"), []
    for is_ours in True, False:
        ours, theirs = spawn.Pipe()
        spawn.Process(target=train, args=(is_ours, race, theirs)).start()
        theirs.close()
        children.append(ours)
    for child in children:
        child.recv()
    records: list[list[Step]] = [[], []]
    for _ in range(steps):
        for child, record in zip(children, records, strict=True):
            time.sleep(0.05)  # The other one's threads stop spinning.
            child.send(True)
            record.append(Step(*child.recv()))
    for child in children:
        child.send(False)
    for process in spawn.active_children():
        process.join()
    return records


def report(race: Race, ours: list[Step], theirs: list[Step]) -> float:
    """Prints a row, and returns the ratio of the least times."""
    least = [min(step.ms for step in record) for record in (ours, theirs)]
    median = [statistics.median(step.ms for step in record) for record in (ours, theirs)]
    gap = max(abs(a.loss / b.loss - 1) for a, b in zip(ours[:COMPARED_STEPS], theirs, strict=False))
    print(
        f"| {race.network}:{race.batch} | {least[0]:.0f} / {least[1]:.0f} "
        f"| {least[1] / least[0]:.2f} | {median[1] / median[0]:.2f} | {gap:.0e} "
        f"| {ours[-1].peak_megabytes:.0f} / {theirs[-1].peak_megabytes:.0f} |",
        flush=True,
    )
    return least[1] / least[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = "NAME:BATCH, where the name is yolo11n, unet, audio, or torchvision's or timm's"
    parser.add_argument(
        "--networks", nargs="+", default=[*NETWORKS.split(), "audio:32"], help=names
    )
    modes = ["f32", "autocast", "precision", "compile"]
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes[:2])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, default=6)
    args = parser.parse_args()
    for mode in args.modes:
        for threads in args.threads:
            print(f"\n{mode}, {threads} thread(s). Pairs are opdock's and PyTorch's.")
            print("| Network:batch | Least ms | Ratio | Of medians | Losses' gap | Peak MB |")
            ratios = []
            for network in args.networks:
                name, batch = network.split(":")
                race = Race(name, int(batch), mode, threads)
                ratios.append(report(race, *take_turns(race, args.steps)))
            print(f"The geometric mean is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
