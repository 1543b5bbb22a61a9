"""Every model of the benchmark. To add one, add an entry here: docs/baselines.md lists the fields."""

from tabpfn_mt.models.deep.spaces import SPACES
from tabpfn_mt.models.model import Limits
from tabpfn_mt.models.registry import register
from tabpfn_mt.models.spaces import choice, integer, log_uniform, uniform

# Table 7 of the TabPFN-MT paper.
FOREST_SPACE = {
    "n_estimators": integer(50, 300),
    "max_depth": integer(3, 15),
    "min_samples_split": integer(2, 10),
    "min_samples_leaf": integer(1, 5),
    "max_features": choice("sqrt", "log2", None),
}
XGBOOST_SPACE = {
    "n_estimators": integer(100, 4000),
    "learning_rate": log_uniform(1e-7, 1),
    "max_depth": integer(1, 10),
    "subsample": uniform(0.2, 1),
    "colsample_bytree": uniform(0.2, 1),
    "colsample_bylevel": uniform(0.2, 1),
    "min_child_weight": log_uniform(1e-16, 1e5),
    "reg_alpha": log_uniform(1e-16, 1e2),
    "reg_lambda": log_uniform(1e-16, 1e2),
    "gamma": log_uniform(1e-16, 1e2),
}
CATBOOST_SPACE = {
    "learning_rate": log_uniform(1e-5, 1),
    "random_strength": uniform(1, 20),
    "one_hot_max_size": integer(0, 25),
    "l2_leaf_reg": log_uniform(1, 10),
    "bagging_temperature": uniform(0, 1),
    "leaf_estimation_iterations": integer(1, 20),
}
# The papers give no space for LightGBM. This one reaches down to the leaf sizes that a small table needs.
LIGHTGBM_SPACE = {
    "n_estimators": integer(50, 1000, log=True),
    "learning_rate": log_uniform(5e-3, 0.3),
    "num_leaves": integer(2, 128, log=True),
    "min_child_samples": integer(1, 64, log=True),
    "subsample": uniform(0.5, 1),
    "colsample_bytree": uniform(0.3, 1),
    "reg_lambda": log_uniform(1e-4, 1e2),
}

register(
    "tabpfn-mt",
    classifier="tabpfn_mt.models.pfn.estimators:TabPFNMTClassifier",
    regressor="tabpfn_mt.models.pfn.estimators:TabPFNMTRegressor",
    mixed="tabpfn_mt.models.pfn.estimators:TabPFNMT",
    joint=True,
    limits=Limits(rows=20_000, features=2_000),
    features="frame",
    family="tabpfn-mt",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.own_weights",
    checkpoint="tabpfn-mt",
)

register(
    "tabpfn-mt-paper",
    classifier="tabpfn_mt.models.pfn.estimators:TabPFNMTClassifier",
    joint=True,
    limits=Limits(rows=20_000, features=100, classes=10),
    features="frame",
    family="tabpfn-mt",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.own_weights",
    checkpoint="tabpfn-mt-paper",
)

for name, space in SPACES.items():
    register(
        name,
        fitted_by="tabpfn_mt.models.neural:NeuralFitter",
        options={"architecture": name},
        imports=[f"tabpfn_mt.models.deep.{name.replace('-', '_')}"],
        space=space,
        joint=name in ("mt-mlp", "mmoe", "ple", "stem", "multitab"),
        family="neural",
        uses_gpu=True,
        stacks=True,
    )

register(
    "random-forest",
    classifier="sklearn.ensemble:RandomForestClassifier",
    regressor="sklearn.ensemble:RandomForestRegressor",
    fitted_by="tabpfn_mt.models.trees.forest:ForestFitter",
    space=FOREST_SPACE,
    features="one-hot",
    family="trees",
)

register(
    "xgboost",
    classifier="xgboost:XGBClassifier",
    regressor="xgboost:XGBRegressor",
    fitted_by="tabpfn_mt.models.trees.xg_boost:XGBoostFitter",
    space=XGBOOST_SPACE,
    features="one-hot",
    family="trees",
)

register(
    "catboost",
    classifier="tabpfn_mt.models.trees.cat_boost:classifier",
    regressor="tabpfn_mt.models.trees.cat_boost:regressor",
    space=CATBOOST_SPACE,
    features="codes",
    family="trees",
)

register(
    "random-forest-multi",
    classifier="sklearn.ensemble:RandomForestClassifier",
    regressor="sklearn.ensemble:RandomForestRegressor",
    fitted_by="tabpfn_mt.models.trees.forest:ForestFitter",
    space=FOREST_SPACE,
    joint=True,
    features="one-hot",
    family="trees",
)

register(
    "xgboost-multi",
    classifier="xgboost:XGBClassifier",
    regressor="xgboost:XGBRegressor",
    options={"multi_strategy": "multi_output_tree"},
    fitted_by="tabpfn_mt.models.trees.xg_boost:XGBoostFitter",
    space=XGBOOST_SPACE,
    joint=True,
    limits=Limits(joint_classes=2),
    features="one-hot",
    family="trees",
)

register(
    "catboost-multi",
    classifier="tabpfn_mt.models.trees.cat_boost:classifier",
    regressor="tabpfn_mt.models.trees.cat_boost:regressor",
    space=CATBOOST_SPACE,
    joint=True,
    limits=Limits(joint_classes=2),
    features="codes",
    family="trees",
)

register(
    "lightgbm",
    classifier="lightgbm:LGBMClassifier",
    regressor="lightgbm:LGBMRegressor",
    # Without a frequency LightGBM ignores `subsample`. Left to itself, it picks a layout by timing both.
    options={"subsample_freq": 1, "deterministic": True, "force_col_wise": True, "verbose": -1},
    space=LIGHTGBM_SPACE,
    features="frame",
    family="trees",
)

register(
    "linear",
    classifier="tabpfn_mt.models.classical:logistic",
    regressor="tabpfn_mt.models.classical:ridge",
    space={"C": log_uniform(1e-4, 1e3)},
    family="classical",
)

register(
    "svm",
    classifier="tabpfn_mt.models.classical:CalibratedSVC",
    regressor="tabpfn_mt.models.classical:svr",
    space={"C": log_uniform(1e-1, 1e3), "gamma": log_uniform(1e-4, 1)},
    family="classical",
)

register(
    "tabpfn-v1",
    classifier="tabpfn_mt.models.pretrained.tabpfn_v1:TabPFNv1Classifier",
    limits=Limits(features=100, classes=10),
    features="ordinal",
    family="pretrained",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.pretrained.sources:TABPFN_V1",
)

register(
    "tabpfn-v2.6",
    classifier="tabpfn:TabPFNClassifier",
    regressor="tabpfn:TabPFNRegressor",
    # Without this it refuses more than a few thousand rows on a CPU.
    options={"ignore_pretraining_limits": True},
    limits=Limits(classes=10),
    features="ordinal",
    family="pretrained",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.pretrained.sources:TABPFN_V2_6",
)

register(
    "tabpfn-latest",
    classifier="tabpfn:TabPFNClassifier",
    regressor="tabpfn:TabPFNRegressor",
    # Without this it refuses more than a few thousand rows on a CPU.
    options={"ignore_pretraining_limits": True},
    features="ordinal",
    family="pretrained",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.pretrained.sources:TABPFN_LATEST",
)

register(
    "tabicl",
    classifier="tabicl:TabICLClassifier",
    regressor="tabicl:TabICLRegressor",
    options={"allow_auto_download": False},
    features="frame",
    family="pretrained",
    uses_gpu=True,
    weights_from="tabpfn_mt.models.pretrained.sources:TABICL",
)

register(
    "majority",
    classifier="sklearn.dummy:DummyClassifier",
    regressor="sklearn.dummy:DummyRegressor",
    features="frame",
    family="floor",
    ranked=False,
)
