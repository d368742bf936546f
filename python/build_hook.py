"""Builds the C libraries for a wheel, as `./configure && make install` would."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The wheel needs no other numerical library. A missing header for the rest is an error.
OPTIONS = [
    "--disable-mkldnn",
    "--disable-gemm-cpu",
    "--disable-opencl-image",
    "--enable-graph",
    "--enable-images",
]
BUILT = shutil.ignore_patterns(
    "*.o", "*.so", "*.lo", "*.la", ".libs", ".deps", ".dirstamp", "*.pb-c.*", "site"
)
TOOLS = {"autoreconf": "autoconf", "automake": "automake", "libtoolize": "libtool"}
TOOLS |= {"pkg-config": "pkg-config", "make": "build-essential"}


def build(root: Path, sources: list[str], work: Path) -> None:
    """Builds a copy, so the checkout stays clean, and may itself be configured. The copy is built
    in build/, as ./quickstart builds, so that a compiler's cache can serve both."""
    missing = [package for tool, package in TOOLS.items() if not shutil.which(tool)]
    if missing:
        raise RuntimeError(f"building opdock needs these packages: {' '.join(missing)}")
    for name in sources:
        if (root / name).is_dir():
            shutil.copytree(root / name, work / name, ignore=BUILT)
        else:
            shutil.copy(root / name, work)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    (work / "build").mkdir()
    for command in [
        ["autoreconf", "-i", ".."],
        ["../configure", "-q", *OPTIONS, f"CFLAGS={os.environ.get('CFLAGS', '-O2')}"],
        ["make", "-s", jobs, "python-parts", f"PYTHON={sys.executable}"],
        ["make", "-s", "install-strip", f"DESTDIR={work / 'staged'}"],
    ]:
        subprocess.run(command, cwd=work / "build", check=True)


def carried(work: Path) -> dict[Path, Path]:
    """Each file by its place in the package. A wheel holds no links, so a library goes in once,
    under the name that programs ask for."""
    prefix = work / "staged/usr/local"
    patterns = ["bin/*", "etc/*", "include/opdock/*", "lib/*.so.0", "lib/opdock/*.so"]
    patterns += ["lib/libopdock-ort.so"]
    installed = [path for pattern in patterns for path in prefix.glob(pattern)]
    return {"prefix" / path.relative_to(prefix): path.resolve() for path in installed} | {
        Path("prefix/lib/team.so"): work / "build/python/.libs/team.so",
        Path("_native.abi3.so"): work / "build/python/_native.abi3.so",
    }


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory(prefix="opdock-")
        sources = self.metadata.hatch.build_targets["sdist"]["only-include"]
        build(Path(self.root), sources, Path(self.work.name))
        for place, path in carried(Path(self.work.name)).items():
            if version == "editable":  # The package is imported from the checkout.
                beside = Path(self.root, "python/opdock", place)
                beside.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, beside)
            else:
                build_data["force_include"][str(path)] = f"opdock/{place}"
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
