"""Where each pretrained model's weights are looked for, and how they are downloaded.

An estimator is only ever given a file that exists, so no library starts a download or a login in the middle of a run.
"""

import hashlib
import os
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tabpfn_mt.datasets import cache
from tabpfn_mt.datasets.errors import UserError

RANDOM_MARK = "tabpfn-mt: random weights, for cost alone"
# Both file formats put everything but the tensors first.
HEADER_BYTES = 2**20
TIMEOUT_SECONDS = 20
# No telemetry, and an error in place of a login prompt.
UNATTENDED = {"TABPFN_NO_BROWSER": "1", "TABPFN_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

V1_RELEASE = "0.1.11"
V1_URL = "https://github.com/PriorLabs/TabPFN/raw/refs/tags/v1.0.0/tabpfn/models_diff/"
V1_GIT_BLOB = "54637234840a3dcddac71634f7acb64c5aeb1ea4"
# It has the same import name as the current release, so it is kept off the import path.
V1_PACKAGE = Path(sys.prefix) / "tabpfn-v1"
PRIOR_LABS_STEP = "accept the licence at https://ux.priorlabs.ai, set TABPFN_TOKEN to your key, and "


def weights_folder() -> Path:
    return Path(os.environ.get("TABPFN_MT_WEIGHTS") or cache.folder().with_name("weights")).expanduser()


@dataclass(frozen=True)
class Source:
    """`filenames` maps a role to the makers' name of its file. `folder`, where given, replaces the default one."""

    model: str
    filenames: Mapping[str, str]
    download: Callable[[Path, str], None]
    first_step: str = ""
    allow_random: bool = False

    def files(self, folder: str | None) -> dict[str, Path]:
        paths = self._paths(folder)
        if missing := [path for path in dict.fromkeys(paths.values()) if not path.is_file()]:
            names = " and ".join(path.name for path in missing)
            raise UserError(
                f"no weights; {self.first_step}run `tabpfn-mt weights {self.model}`, or put {names} in "
                f"{missing[0].parent} (TABPFN_MT_WEIGHTS names another folder)"
            )
        for path in paths.values():
            with path.open("rb") as file:
                if RANDOM_MARK.encode() in file.read(HEADER_BYTES) and not self.allow_random:
                    raise UserError(f"{path} holds random weights; delete it and run `tabpfn-mt weights {self.model}`")
        return paths

    def arguments(self, folder: str | None, role: str) -> dict[str, str]:
        os.environ.update(UNATTENDED)
        return {"model_path": str(self.files(folder)[role])}

    def fetch(self, folder: str | None) -> None:
        os.environ.update(UNATTENDED)
        for role, path in self._paths(folder).items():
            if path.is_file():
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.download(path, role)
            except UserError:
                raise
            # Three libraries and two HTTP clients, with no base class in common.
            except Exception as error:
                raise UserError(f"could not download {path.name}: {' '.join(str(error).split())}") from error

    def _paths(self, folder: str | None) -> dict[str, Path]:
        root = weights_folder() if folder is None else Path(folder).expanduser()
        return {role: root / name for role, name in self.filenames.items()}


class FirstRelease(Source):
    """TabPFN v1 needs its old package as well as its weights."""

    def files(self, folder: str | None) -> dict[str, Path]:
        require_v1()
        return super().files(folder)

    def fetch(self, folder: str | None) -> None:
        if not v1_is_installed():
            _install_v1()
        super().fetch(folder)


def v1_is_installed() -> bool:
    return (V1_PACKAGE / f"tabpfn-{V1_RELEASE}.dist-info").is_dir()


def require_v1() -> None:
    if not v1_is_installed():
        raise UserError(f"the package tabpfn {V1_RELEASE} is not installed; run `tabpfn-mt weights tabpfn-v1`")


def _install_v1() -> None:
    options = ["--no-deps", "--only-binary", ":all:", "--no-input", "--retries", "1", "--target", str(V1_PACKAGE)]
    command = [sys.executable, "-m", "pip", "install", *options, f"tabpfn=={V1_RELEASE}"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise UserError(f"pip could not install tabpfn {V1_RELEASE} into {V1_PACKAGE}: {cause}")


def _download_v1(path: Path, role: str) -> None:
    with urllib.request.urlopen(V1_URL + path.name, timeout=TIMEOUT_SECONDS) as response:
        content = response.read()
    if hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() != V1_GIT_BLOB:
        raise UserError(f"{V1_URL}{path.name} is not the file that TabPFN v1.0.0 was released with")
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _download_tabpfn(path: Path, role: str) -> None:
    from tabpfn import browser_auth, model_loading

    if browser_auth.get_cached_token() is None:
        raise UserError(f"no Prior Labs key; {PRIOR_LABS_STEP}try again")
    version = model_loading.resolve_model_version(path)
    errors = model_loading.download_model(
        path, version=version, which="regressor" if role == "regressor" else "classifier", model_name=path.name
    )
    if errors != "ok":
        raise errors[0]


def _download_tabicl(path: Path, role: str) -> None:
    from huggingface_hub import hf_hub_download

    hf_hub_download("jingang/TabICL", path.name, local_dir=path.parent)


ROLES = ("classifier", "regressor")
TABPFN_V1 = FirstRelease("tabpfn-v1", {"classifier": "prior_diff_real_checkpoint_n_0_epoch_42.cpkt"}, _download_v1)
TABPFN_V2_6 = Source(
    "tabpfn-v2.6", {role: f"tabpfn-v2.6-{role}-v2.6_default.ckpt" for role in ROLES}, _download_tabpfn, PRIOR_LABS_STEP
)
TABPFN_LATEST = Source(
    "tabpfn-latest", dict.fromkeys(ROLES, "tabpfn-v3.5-20260909.safetensors"), _download_tabpfn, PRIOR_LABS_STEP
)
TABICL = Source("tabicl", {role: f"tabicl-{role}-v2-20260212.ckpt" for role in ROLES}, _download_tabicl)
