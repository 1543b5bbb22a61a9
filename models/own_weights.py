"""The registry's view of TabPFN-MT's checkpoints."""

from pathlib import Path

from tabpfn_mt.models.pfn.weights import resolve


def files(checkpoint: str) -> dict[str, Path]:
    return {"all": resolve(checkpoint)}


def arguments(checkpoint: str, role: str) -> dict[str, str]:
    return {"checkpoint": checkpoint}


def fetch(checkpoint: str) -> None:
    """They ship with the package or are trained by the user, so this only says if they are missing."""
    resolve(checkpoint)
