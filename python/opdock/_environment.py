"""ONNX Runtime's functions for the whole process."""

from dataclasses import dataclass

from ._calls import bounded

CPU = "CPUExecutionProvider"


@dataclass
class _Defaults:
    log_severity_level: int = 2
    seed: int = 0


defaults = _Defaults()  # A session reads them when it opens.


def get_available_providers() -> list[str]:
    """Always the CPU's alone: the ini file chooses among opdock's backends."""
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Above 2, later sessions give no warnings, unless their own options ask for them."""
    defaults.log_severity_level = bounded(severity, "the severity", 0, 4)


def set_seed(seed: int) -> None:
    """For the random operators of the sessions that open from now on."""
    defaults.seed = bounded(seed, "the seed", -(2**63), 2**64 - 1) % 2**64


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, as opdock keeps no log."""


def enable_telemetry_events() -> None:
    """Has no effect, as opdock sends nothing anywhere."""


def disable_telemetry_events() -> None:
    """Has no effect, as opdock sends nothing anywhere."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect, as opdock needs none of those libraries."""
