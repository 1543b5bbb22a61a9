"""What this machine has."""

import platform
import shutil
from functools import cache
from typing import Any

import joblib
import psutil


@cache
def gpu_names() -> list[str]:
    if not shutil.which("nvidia-smi"):
        # Spares machines without a driver the import of torch.
        return []
    import torch

    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def gpu_devices() -> list[str]:
    return [f"cuda:{index}" for index in range(len(gpu_names()))]


def describe() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": joblib.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "gpus": gpu_names(),
    }
