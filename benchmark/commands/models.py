from tabpfn_mt.benchmark.commands import options as o


def models(plugin: o.Plugins = None) -> None:
    """List the registered models, and what each unavailable one needs."""
    from tabpfn_mt.benchmark.terminal import say, show_table
    from tabpfn_mt.models import registry

    for path in plugin or []:
        registry.load_plugin(path)
    entries = [registry.get(name) for name in registry.names()]
    reasons = {model.name: reason for model in entries if (reason := model.unavailable())}
    rows = [
        (m.name, m.family, "joint" if m.joint else "per target", len(m.space), "no" if m.name in reasons else "yes")
        for m in entries
    ]
    show_table(["model", "family", "targets", "tuned parameters", "available"], rows)
    for name, reason in reasons.items():
        say(f"{name}: {reason}")
