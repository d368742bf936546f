"""Checks dense_simd's cost model against measurements on this processor, or fits it to them.

The check times every kernel on the layer tables and on seeded random layers, and prints how much
slower the model's choice is than the best. The fit uses other random layers, and prints a line for
the ini file, which is then checked. It needs NumPy, and `make bench-programs`.
"""

import argparse
import math
import random
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy
from run import read_layers

HERE = Path(__file__).parent
Sizes = tuple[int, ...]  # As bench/layers/costs.c reads them.
Times = list[dict[str, float]]  # By layer and kernel.
Vector = Any


def random_layer(draw: random.Random) -> Sizes:
    """One like those of real networks, which takes from 20 microseconds to a few milliseconds."""
    while True:
        taps, stride = draw.choice(
            [(1, 1)] * 5 + [(3, 1)] * 6 + [(3, 2)] * 3 + [(5, 1), (2, 1), (7, 2)]
        )
        c_in = 8 * round(2 ** draw.uniform(0.6, 7))
        c_out = 8 * round(c_in / 8 * 2 ** draw.uniform(-2, 2) + 0.5)
        is_stem, groups = taps > 2 and draw.random() < 0.15, 1
        if is_stem:
            c_in, c_out = draw.choice([1, 3, 3, 3, 4]), draw.choice([8, 16, 24, 32, 48, 64, 96])
        elif taps == 3 and draw.random() < 0.12:
            groups = draw.randint(2, 16)
            c_in = c_out = groups * draw.choice([16, 24, 32, 48])
        height = round(2 ** draw.uniform(2.5, 8.5))
        width = round(height * draw.choice([1, 1, 1.5, 4]))
        pixels = height * width / stride**2
        if 3e6 < pixels * c_in * c_out * taps**2 / groups < 4e8 and pixels * (c_in + c_out) < 3e6:
            shape = (1, c_in, height, width, c_out, taps, taps)
            return (int(is_stem and draw.random() < 0.7), *shape, stride, taps // 2, 1, groups)


def table_layers() -> list[Sizes]:
    tables = [HERE / "layers.csv", HERE / "more_layers.csv"]
    layers = [layer for table in tables for layer in read_layers(table, "")]
    return [(0, *layer.sizes) for layer in layers if not layer.kind.startswith("depthwise")]


def ini_text(constants: Vector) -> str:
    return "[dense_simd]\ncosts = " + ", ".join(f"{value:.3g}" for value in constants)


def ask(program: Path, mode: str, layers: list[Sizes], ini: str) -> Times:
    text = "".join(" ".join(map(str, layer)) + "\n" for layer in layers)
    lines = subprocess.check_output([program, mode, ini], input=text, text=True).splitlines()
    return [{name: float(ns) for name, ns in re.findall(r"(\w+)=(\d+)", line)} for line in lines]


def measure(program: Path, layers: list[Sizes], ini: str, rounds: int) -> Times:
    all_rounds = [ask(program, "measure", layers, ini) for _ in range(rounds)]
    return [
        {name: min(one[name] for one in each) for name in each[0]}
        for each in zip(*all_rounds, strict=True)
    ]


def misfits(estimated: Times, measured: Times) -> Vector:
    """Only a layer's ranking matters, so each kernel is held against the best, and far slower ones
    count less. A weak pull on the best's own time keeps the units."""
    errors = []
    for guess, truth in zip(estimated, measured, strict=True):
        best = min(truth, key=truth.__getitem__)
        errors.append(0.25 * math.log(guess[best] / truth[best]))
        for name, time in truth.items():
            ratio = time / truth[best]
            errors.append(math.log(guess[name] / guess[best] / ratio) / ratio**2)
    return numpy.array(errors)


def fit(program: Path, layers: list[Sizes], start: Vector, rounds: int) -> Vector:
    """Gauss and Newton's method on the constants' logarithms, which are held near their start."""
    stiffness, nudge = 0.12, 0.1
    measured = measure(program, layers, ini_text(start), rounds)

    def errors_at(logs: Vector) -> Vector:
        estimated = ask(program, "estimate", layers, ini_text(start * numpy.exp(logs)))
        return numpy.concatenate([misfits(estimated, measured), stiffness * logs])

    logs = numpy.zeros(len(start))
    for _ in range(5):
        errors = errors_at(logs)
        slopes = [
            (errors_at(logs + step) - errors) / nudge for step in nudge * numpy.eye(len(logs))
        ]
        logs -= numpy.clip(numpy.linalg.lstsq(numpy.transpose(slopes), errors)[0], -0.5, 0.5)
    return start * numpy.exp(logs)


def check(program: Path, title: str, layers: list[Sizes], ini: str, rounds: int) -> None:
    losses = []
    estimated, measured = (
        ask(program, "estimate", layers, ini),
        measure(program, layers, ini, rounds),
    )
    for layer, guess, truth in zip(layers, estimated, measured, strict=True):
        chosen, best = min(guess, key=guess.__getitem__), min(truth, key=truth.__getitem__)
        losses.append((truth[chosen] / truth[best] - 1, layer, chosen, best))
    mean = sum(loss[0] for loss in losses) / len(losses)
    print(f"On {len(layers)} {title} the choice is {mean:.1%} slower than the best. The worst:")
    for loss, layer, chosen, best in sorted(losses, reverse=True)[:4]:
        print(f"  {loss:4.0%}  {chosen} for {best}  {layer}")


def built_in_constants() -> Vector:
    source = (HERE.parent / "plugins/dense_simd/cost/constants.c").read_text()
    return numpy.array([float(value) for value in source.split("= {")[1].split("}")[0].split(",")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the build's bench folder")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--layers", type=int, default=240, help="to fit to; half as many check")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    program, ini = args.programs / "layer_costs", ""
    if args.fit:
        draw = random.Random(1)
        layers = [random_layer(draw) for _ in range(args.layers)]
        ini = ini_text(fit(program, layers, built_in_constants(), args.rounds))
        print(ini)
    draw = random.Random(2)
    check(program, "layers of the tables", table_layers(), ini, args.rounds)
    check(
        program,
        "random layers",
        [random_layer(draw) for _ in range(args.layers // 2)],
        ini,
        args.rounds,
    )


if __name__ == "__main__":
    main()
