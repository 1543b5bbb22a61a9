"""The largest tables that the estimators accept."""

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.batch import NUMERIC, Layout
from tabpfn_mt.models.pfn.recipe import Network

MOST_ROWS, MOST_FEATURES, MOST_CELLS, MOST_TARGETS, MOST_PAIRS = 20_000, 2_000, 5_000_000, 100, 20_000


def check_size(rows: int, features: int, targets: int) -> None:
    sizes = {
        "training rows": (rows, MOST_ROWS),
        "features": (features, MOST_FEATURES),
        "cells (rows x features)": (rows * features, MOST_CELLS),
        "targets": (targets, MOST_TARGETS),
        "pairs of a feature and a target": (features * targets, MOST_PAIRS),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise UserError(f"the table has {size:,} {what}, and TabPFN-MT takes at most {most:,}")


def check_paper_limits(network: Network, layout: Layout, labels_missing: bool) -> None:
    beyond = {
        "numeric targets": NUMERIC in layout.classes,
        "missing labels": labels_missing,
        f"more than {network.max_features} features": len(layout.levels) > network.max_features,
        f"more than {network.max_classes} classes": max(layout.classes) > network.max_classes,
    }
    for what, present in beyond.items():
        if present:
            raise UserError(f"the paper's network cannot take {what}; the default checkpoint, 'tabpfn-mt', can")
