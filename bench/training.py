"""Times whole training steps of torchvision's networks, with and without opdock.torch.accelerate.

Each contestant is a process of its own, and they take turns, step by step. A step is the forward
pass, the loss, the backward pass and SGD with momentum. The peer is the faster of PyTorch's two
memory formats. A gap is the largest relative one from the losses of the contiguous format.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from multiprocessing.connection import Connection

CONTESTANTS = ["contiguous", "channels_last", "opdock"]
COMPARED_STEPS = 5


def train(
    contestant: str, network: str, threads: int, args: argparse.Namespace, parent: Connection
) -> None:
    """Takes a step whenever it is told to, and sends the loss, the time and its peak memory."""
    import torch
    import torchvision

    name, batch = network.split(":")
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layout = torch.channels_last if contestant == "channels_last" else torch.contiguous_format
    model = torchvision.models.get_model(name).to(memory_format=layout)
    if contestant == "opdock":
        import opdock.torch

        opdock.torch.accelerate(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=args.rate, momentum=0.9)
    parent.send("ready")
    while parent.recv():
        images = torch.randn(int(batch), 3, args.side, args.side).contiguous(memory_format=layout)
        labels = torch.randint(1000, images.shape[:1])
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        ms = 1e3 * (time.perf_counter() - start)
        parent.send((loss.item(), ms, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))


def take_turns(
    network: str, threads: int, args: argparse.Namespace
) -> list[list[tuple[float, float, float]]]:
    spawn, children = multiprocessing.get_context("spawn"), []
    for contestant in CONTESTANTS:
        ours, theirs = spawn.Pipe()
        spawn.Process(target=train, args=(contestant, network, threads, args, theirs)).start()
        theirs.close()
        ours.recv()
        children.append(ours)
    steps: list[list[tuple[float, float, float]]] = [[] for _ in children]
    for _ in range(args.steps):
        for child, record in zip(children, steps, strict=True):
            time.sleep(0.05)  # The last one's threads stop spinning.
            child.send(True)
            record.append(child.recv())
    for child in children:
        child.send(False)
    for process in spawn.active_children():
        process.join()
    return steps


def race(network: str, threads: int, args: argparse.Namespace) -> None:
    steps = take_turns(network, threads, args)
    least = [min(ms for _, ms, _ in record) for record in steps]
    median = [statistics.median(ms for _, ms, _ in record) for record in steps]
    gaps = [
        max(abs(a[0] / b[0] - 1) for a, b in zip(record[:COMPARED_STEPS], steps[0], strict=False))
        for record in steps
    ]
    cells = [
        " / ".join(f"{ms:.0f}" for ms in least),
        f"{min(least[:2]) / least[2]:.2f}",
        f"{min(median[:2]) / median[2]:.2f}",
        f"{gaps[1]:.0e} / {gaps[2]:.0e}",
        " / ".join(f"{record[-1][2]:.0f}" for record in steps),
    ]
    print(f"| {network} | {threads} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=["resnet18:16", "mobilenet_v2:8"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--rate", type=float, default=1e-4, help="the learning rate")
    args = parser.parse_args()
    print("Lists are in this order:", " / ".join(CONTESTANTS))
    print("| Network:batch | Threads | Least ms | Ratio | Of medians | Losses' gap | Peak MB |")
    for network in args.networks:
        for threads in args.threads:
            race(network, threads, args)


if __name__ == "__main__":
    main()
