#!/usr/bin/env python3
"""Write tests/cases/classical: exports of scikit-learn, LightGBM and XGBoost, and rarer forms.

The expected outputs are ONNX Runtime's, with its maps as rows and its strings as positions.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import onnxruntime
from casekit import write
from lightgbm import LGBMRegressor
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import compose, ensemble, impute, linear_model, neighbors, preprocessing, svm
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

Case = tuple[str, onnx.ModelProto, NDArray[Any]]
NAMES = ["ash", "birch", "cedar"]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
random = np.random.default_rng(0)


def exported() -> Iterator[Case]:
    x = random.normal(size=(200, 4)).astype(np.float32)
    x[:, 3] = random.integers(0, 8, len(x))
    y = x[:, 0] * x[:, 1] + np.sin(7 * x[:, 3])
    two, three = 5 + 2 * (y > 0), np.array(NAMES)[np.digitize(y, [-0.5, 0.5])]
    holes = np.where(random.random(x.shape) < 0.1, np.nan, x)
    columns = compose.ColumnTransformer(
        [
            ("hot", preprocessing.OneHotEncoder(), [3]),
            ("signs", preprocessing.Binarizer(), [0]),
            ("unit", preprocessing.Normalizer(), [1, 2]),
        ],
        sparse_threshold=0,
    )
    scaled = (impute.SimpleImputer(), preprocessing.StandardScaler())
    for name, estimator, features, labels in [
        ("forest_of_strings", ensemble.RandomForestClassifier(3, max_depth=3), x, three),
        ("forest_of_two_classes", ensemble.RandomForestClassifier(3, max_depth=3), x, two),
        ("boosting_with_nan", ensemble.HistGradientBoostingClassifier(max_iter=3), holes, two),
        ("isolation_forest", ensemble.IsolationForest(n_estimators=2, max_samples=16), x, None),
        ("svc_with_probabilities", svm.SVC(probability=True), x[:40], three[:40]),
        ("svc_of_two_classes", svm.SVC(kernel="poly"), x[:40], two[:40]),
        ("svr", svm.SVR(kernel="sigmoid"), x[:40], y[:40]),
        (
            "logistic_pipeline",
            make_pipeline(*scaled, linear_model.LogisticRegression()),
            holes,
            two,
        ),
        ("encoded_columns", make_pipeline(columns, linear_model.Ridge()), x, y),
        ("nearest_neighbours", neighbors.KNeighborsClassifier(3), x[:40], three[:40]),
    ]:
        estimator.fit(features, labels)
        yield name, to_onnx(estimator, x[:1], target_opset={"": 19, "ai.onnx.ml": 3}), features[:20]

    types = [("x", FloatTensorType([None, 4]))]
    light = LGBMRegressor(n_estimators=3, min_data_per_group=5, verbose=-1)
    light.fit(holes, y, categorical_feature=[3])
    yield (
        "lightgbm_categories",
        onnxmltools.convert_lightgbm(light, initial_types=types),
        holes[:40],
    )
    boosted = XGBClassifier(n_estimators=2, max_depth=2).fit(holes, np.digitize(y, [-0.5, 0.5]))
    yield "xgboost_classes", onnxmltools.convert_xgboost(boosted, initial_types=types), holes[:20]


def single(op: str, x: NDArray[Any], opset: int, **attributes: object) -> onnx.ModelProto:
    """A model of one node that gives a matrix of floats."""
    node = helper.make_node(op, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    given = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x", given, ["rows", x.shape[1]])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["rows", None])],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.onnx.ml", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def stumps(x: NDArray[Any], targets: int, **attributes: object) -> onnx.ModelProto:
    """A tree of one split for each mode, threshold and way of NaN."""
    kinds = [(mode, at, nan) for mode in MODES for at in (0, 0.1, -np.inf) for nan in (0, 1)]
    trees = np.arange(len(kinds))
    reals = {
        "nodes_values": np.array([[at, 0, 0] for _, at, _ in kinds]).ravel(),
        "target_weights": random.normal(size=2 * len(trees)),
    }
    for name, values in reals.items():
        if x.dtype == np.float64:
            attributes[f"{name}_as_tensor"] = numpy_helper.from_array(values)
        else:
            attributes[name] = values
    return single(
        "TreeEnsembleRegressor",
        x,
        3,
        n_targets=targets,
        nodes_treeids=trees.repeat(3),
        nodes_nodeids=[0, 1, 2] * len(trees),
        nodes_featureids=[0, 0, 0] * len(trees),
        nodes_modes=[each for mode, _, _ in kinds for each in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_missing_value_tracks_true=[each for _, _, nan in kinds for each in (nan, 0, 0)],
        nodes_truenodeids=[1, 0, 0] * len(trees),
        nodes_falsenodeids=[2, 0, 0] * len(trees),
        target_treeids=trees.repeat(2),
        target_nodeids=[1, 2] * len(trees),
        target_ids=np.arange(2 * len(trees)) % targets,
        **attributes,
    )


def written() -> Iterator[Case]:
    edges = np.array([[0, -0.0, 0.1, 0.1 + 1e-12, -1, 1, 1e-45, np.inf, -np.inf, np.nan]]).T
    x = edges.astype(np.float32)
    yield "every_mode", stumps(x, 1), x
    yield "every_mode_in_double", stumps(edges, 3, aggregate_function="AVERAGE"), edges
    yield "least_vote", stumps(x, 80, aggregate_function="MIN", post_transform="SOFTMAX_ZERO"), x
    yield "most_vote", stumps(x, 2, aggregate_function="MAX", post_transform="LOGISTIC"), x
    keys = {"keys_floats": [1, np.nan, -np.inf, 0.1, 5], "values_floats": [1.0, 2, 3, 4, 5]}
    yield "labels_of_floats", single("LabelEncoder", x, 4, default_float=9.0, **keys), x
    whole = np.array([[-(2**62), -1, 0, 3, 4, 900, 2**62]]).T
    keys = {"keys_int64s": [900, 3, -1], "values_floats": [1.0, 2, 3]}
    yield "labels_far_apart", single("LabelEncoder", whole, 2, **keys), whole
    shares = np.array([[0.01, 0.3], [0.5, 0.99]], np.float32)
    unit = {"coefficients": [1.0, 0, 0, 1], "targets": 2, "post_transform": "PROBIT"}
    yield "probit", single("LinearRegressor", shares, 1, **unit), shares
    yield "padded_features", single("FeatureVectorizer", shares, 1, inputdimensions=[3]), shares


def as_array(output: list[dict[object, float]] | NDArray[Any]) -> NDArray[Any]:
    if isinstance(output, list):
        return np.array([list(row.values()) for row in output], np.float32)
    return np.searchsorted(NAMES, output.astype(str)) if output.dtype == object else output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    np.random.seed(0)
    for name, model, x in [*exported(), *written()]:
        model.graph.name = name
        session = onnxruntime.InferenceSession(model.SerializeToString())
        outputs = session.run(None, {model.graph.input[0].name: x})
        write(folder / name, model, ([x], [as_array(output) for output in outputs]))


if __name__ == "__main__":
    main()
