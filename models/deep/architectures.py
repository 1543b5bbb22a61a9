"""The networks by their model names."""

from tabpfn_mt.models.deep.ft_transformer import FTTransformer
from tabpfn_mt.models.deep.mmoe import MMoE
from tabpfn_mt.models.deep.mt_mlp import MultiTaskMLP
from tabpfn_mt.models.deep.multitab import MultiTab
from tabpfn_mt.models.deep.network import Network
from tabpfn_mt.models.deep.ple import PLE
from tabpfn_mt.models.deep.saint import SAINT
from tabpfn_mt.models.deep.st_mlp import SingleTaskMLP
from tabpfn_mt.models.deep.stem import STEM
from tabpfn_mt.models.deep.tab_transformer import TabTransformer

ARCHITECTURES: dict[str, type[Network]] = {
    "st-mlp": SingleTaskMLP,
    "mt-mlp": MultiTaskMLP,
    "mmoe": MMoE,
    "ple": PLE,
    "stem": STEM,
    "multitab": MultiTab,
    "tab-transformer": TabTransformer,
    "ft-transformer": FTTransformer,
    "saint": SAINT,
}
