import re

import pytest

from tabpfn_mt.benchmark.commands.speed import speed
from tabpfn_mt.benchmark.speed import comparison, workloads
from tabpfn_mt.benchmark.speed.measurement import Measurement
from tabpfn_mt.benchmark.speed.workloads import Workload
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry

TINY = Workload("small", rows=120, features=4, folds=2, inner_folds=2, epochs=12, trials=3)


def test_both_sides_tune_on_the_same_trials_and_folds(monkeypatch, capsys):
    monkeypatch.setitem(workloads.WORKLOADS, "small", TINY)
    speed(models="st-mlp,svm", tables="small", jobs=1, gpu=False)
    lines = capsys.readouterr().out.splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines if "±" in line}
    # The same estimator is deterministic, so any other trial, fold or choice would show in some cell's score.
    assert rows["svm"][5] in ("+0.000±0.000", "-0.000±0.000")
    plain, runner = map(float, rows["st-mlp"][3:5])
    assert plain > 0.75
    assert runner == pytest.approx(plain, abs=0.05)
    assert re.fullmatch(rf"neural {rows['st-mlp'][2]} overall \d+\.\dx", lines[-1])


def test_speed_ups_are_geometric_means_over_tables_and_models():
    def table(name, seconds, gain):
        plain = {model: Measurement(value, {(name, 0, "y"): 0.5}) for model, value in seconds.items()}
        runner = dict.fromkeys(seconds, Measurement(1.0, {(name, 0, "y"): 0.5 + gain}))
        return comparison.Comparison(TINY, plain, runner, 0.0, 0.0)

    tables = [table("a", {"mmoe": 2.0, "svm": 0.5}, 0.1), table("b", {"mmoe": 8.0, "svm": 2.0}, 0.3)]
    assert comparison.headline(tables, [registry.get("mmoe"), registry.get("svm")]) == "neural 4.0x overall 2.0x"
    assert comparison.headline(tables, [registry.get("svm")]) == "overall 1.0x"
    assert comparison.row(tables, "mmoe") == ["mmoe", "10.0", "2.0", "4.0x", "0.500", "0.700", "+0.200±0.100"]


def test_every_tuned_model_is_timed_by_default():
    names = {model.name for model in comparison.tuned_models([])}
    assert {"saint", "st-mlp", "random-forest", "xgboost", "catboost", "svm"} <= names
    assert "majority" not in names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tables": "wid"}, "choice is 'wide'"),
        ({"models": "stam"}, "choice is 'stem'"),
        ({"models": "majority"}, "not tuned"),
    ],
)
def test_bad_choices_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        speed(**arguments)
