from typing import Annotated

from typer import Argument


def weights(models: Annotated[list[str], Argument(help="For example: tabpfn-v2.6 tabicl")]) -> None:
    """Download the weights of pretrained baselines, and print their checksums."""
    from tabpfn_mt.benchmark.terminal import say
    from tabpfn_mt.datasets.errors import UserError
    from tabpfn_mt.models import registry

    for model in [registry.get(name) for name in models]:
        model.fetch_weights()
        if reason := model.unavailable():
            raise UserError(f"{model.name}: {reason}")
        say(f"{model.name}: {model.weights() or 'needs no weights'}")
