"""Fails on a cycle among modules, a dependency against the layers, or a folder that is too full.

A module is NAME.c with NAME.h. It depends on what it includes, and on the modules of its own
library whose public functions it calls. The argument is the source tree.
"""

import graphlib
import re
import sys
from collections import Counter
from pathlib import Path

FOLDERS = ["cli", "conformance", "core", "graph", "ops", "plugins", "provider", "runtime", "util"]
# Lowest first. A layer may use those before it in its row, and the public headers. A module belongs
# to the longest name here that its path starts with, and each backend is a layer of its own.
LAYERS = [
    ["util", "core/machine", "core", "core/config", "runtime", "runtime/context"],
    ["ops", "runtime/context"],
    ["util", "graph/util", "graph/model", "graph/onnx"],
    ["util", "graph/util", "graph/onnx/file"],
    ["util", "graph/util", "graph/model", "graph/passes", "graph/network", "graph/session"],
    ["conformance", "cli", "cli/model"],
    ["provider"],
]
# It judges the other backends, so it shares no code with them.
ORACLE = "plugins/reference"
# They call their own library as a stranger would: the operators, and the reader of ONNX files.
ON_PUBLIC_API = ("ops/", "graph/onnx/file/")
GENERATED = {"onnx.pb-c.h"}
# The library that each top folder is part of, where that has another name.
LIBRARIES = {"ops": "core", "runtime": "core"}
MOST_CORE_LINES = 5000
MOST_FILES = 26


def layer_of(module: str) -> str:
    if module.startswith("plugins/"):
        return "/".join(module.split("/")[:2])
    names = [name for row in LAYERS for name in row if f"{module}/".startswith(f"{name}/")]
    return max(names, key=len)


def library_of(module: str) -> str:
    top = module.split("/")[0]
    return LIBRARIES.get(top, top)


def may_use(user: str, used: str) -> bool:
    if user.startswith("plugins/") and user != ORACLE and used == "plugins/common":
        return True
    return user == used or any(user in row and used in row[: row.index(user)] for row in LAYERS)


def read_dependencies(root: Path) -> dict[str, set[str]]:
    def module_of(path: Path) -> str:
        return str(path.resolve().relative_to(root).with_suffix(""))

    texts = {p: p.read_text() for f in FOLDERS for p in (root / f).rglob("*.[ch]")}
    definition = re.compile(r"^\w[^(\n]*\b(opd_\w+)\([^;{]*\)\n\{", re.MULTILINE)
    homes = {name: module_of(p) for p, text in texts.items() for name in definition.findall(text)}
    graph: dict[str, set[str]] = {}
    for path, text in texts.items():
        module = module_of(path)
        includes = set(re.findall(r'^#include "(.+)"', text, re.MULTILINE)) - GENERATED
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", text, flags=re.DOTALL)
        called = {homes[name] for name in re.findall(r"\b(opd_\w+)\(", code) if name in homes}
        used = {module_of(path.parent / name) for name in includes}
        if not module.startswith(ON_PUBLIC_API):
            used |= {home for home in called if library_of(home) == library_of(module)}
        graph.setdefault(module, set()).update(used - {module})
    return graph


def find_faults(root: Path) -> list[str]:
    graph = read_dependencies(root)
    faults = [
        f"{user} uses {used}, against the layers"
        for user in sorted(graph)
        for used in sorted(graph[user])
        if not may_use(layer_of(user), layer_of(used))
    ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        faults.append("a cycle: " + " uses ".join(reversed(error.args[1])))
    lines = sum(p.read_text().count("\n") for p in (root / "core").rglob("*.[ch]"))
    if lines >= MOST_CORE_LINES:
        faults.append(f"core/ has {lines} lines, and must stay under {MOST_CORE_LINES}")
    folders = Counter(p.parent for top in FOLDERS for p in (root / top).rglob("*.[ch]"))
    faults += [
        f"{folder.relative_to(root)} has {count} files, and needs subfolders"
        for folder, count in folders.items()
        if count > MOST_FILES
    ]
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]).resolve())) or None)
