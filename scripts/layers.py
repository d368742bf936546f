"""Fails on a cycle among modules, or on a dependency against the layers of docs/architecture.md.

A module is NAME.c with NAME.h. It depends on what it includes, and on the modules of its own
library whose public functions it calls. The argument is the source tree.
"""

import graphlib
import re
import sys
from pathlib import Path

# Lowest first. A folder may use those before it in its row, and the public headers.
LAYERS = [
    ["core/util", "core", "core/tuning", "core/plan", "core/ops", "core/config", "core/context"],
    ["graph/util", "graph/model", "graph/onnx"],
    ["graph/util", "graph/model", "graph/passes", "graph/network", "graph/session"],
    ["conformance", "cli", "cli/model"],
]
# It judges the other backends, so it shares no code with them.
ORACLE = "plugins/reference"
GENERATED = {"onnx.pb-c.h"}
MOST_CORE_LINES = 2000


def layer_of(module: str) -> str:
    if module.startswith("plugins/"):  # A backend is one layer, with any folders that it has.
        return "/".join(module.split("/")[:2])
    return module if module == "core/context" else str(Path(module).parent)


def may_use(user: str, used: str) -> bool:
    if user.startswith("plugins/") and user != ORACLE and used == "plugins/common":
        return True
    return user == used or any(user in row and used in row[: row.index(user)] for row in LAYERS)


def read_dependencies(root: Path) -> dict[str, set[str]]:
    def module_of(path: Path) -> str:
        return str(path.resolve().relative_to(root).with_suffix(""))

    folders = ["cli", "conformance", "core", "graph", "plugins"]
    texts = {p: p.read_text() for f in folders for p in (root / f).rglob("*.[ch]")}
    definition = re.compile(r"^\w[^(\n]*\b(opd_\w+)\([^;{]*\)\n\{", re.MULTILINE)
    homes = {name: module_of(p) for p, text in texts.items() for name in definition.findall(text)}
    graph: dict[str, set[str]] = {}
    for path, text in texts.items():
        module = module_of(path)
        includes = set(re.findall(r'^#include "(.+)"', text, re.MULTILINE)) - GENERATED
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", text, flags=re.DOTALL)
        called = {homes[name] for name in re.findall(r"\b(opd_\w+)\(", code) if name in homes}
        used = {module_of(path.parent / name) for name in includes}
        used |= {home for home in called if home.split("/")[0] == module.split("/")[0]}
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
    lines = sum(p.read_text().count("\n") for p in (root / "core").glob("*.[ch]"))
    if lines >= MOST_CORE_LINES:
        faults.append(f"core/ itself has {lines} lines, and must stay under {MOST_CORE_LINES}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]).resolve())) or None)
