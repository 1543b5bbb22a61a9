"""A model as bytes, with its checkpoint inside when the worker cannot open the coordinator's files."""

import hashlib
import pickle
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle

if TYPE_CHECKING:
    from tabpfn_mt.models.model import Model


def pack_model(model: "Model", with_files: bool) -> bytes:
    checkpoint = Path(model.checkpoint or "")
    weights = checkpoint.read_bytes() if with_files and checkpoint.is_file() else None
    return cloudpickle.dumps((model, weights))


def unpack_model(parcel: bytes) -> "Model":
    model, weights = pickle.loads(parcel)
    if weights is None:
        return model
    path = Path(tempfile.gettempdir()) / f"{hashlib.sha256(weights).hexdigest()}.safetensors"
    path.write_bytes(weights)
    return model.with_options(checkpoint=str(path))
