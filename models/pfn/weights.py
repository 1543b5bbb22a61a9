"""Finding a checkpoint file, without importing torch."""

import hashlib
from pathlib import Path

from tabpfn_mt.datasets.errors import UserError, unknown

SHIPPED = Path(__file__).parent / "checkpoints"
DEFAULT = "tabpfn-mt"


def resolve(checkpoint: str | Path | None = None) -> Path:
    """The file behind a shipped name, a path, or None for the default weights."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    name = DEFAULT if checkpoint is None else str(checkpoint)
    path = shipped.get(name, Path(name))
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"there is no checkpoint file at {path}")
    raise unknown("checkpoint", name, shipped)


def checksum(checkpoint: str | Path | None = None) -> str:
    return hashlib.sha256(resolve(checkpoint).read_bytes()).hexdigest()
