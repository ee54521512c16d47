"""scikit-learn pipelines, exported here and now, predict what the estimator predicts."""

import numpy as np
import pytest
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import LinearSVC

import reluproof as rp
from support.onnx_models import assert_matches_runtime, normal
from support.query_files import query_text, within, write

pytestmark = pytest.mark.filterwarnings("ignore")

X = normal(60, 5) * 3 + 1
PERCEPTRON = {"hidden_layer_sizes": (6, 4), "solver": "lbfgs", "max_iter": 8, "random_state": 0}
STEPS = {
    "standard": [StandardScaler()],
    "clipped": [MinMaxScaler(clip=True)],
    "projected": [SimpleImputer(), PCA(3, whiten=True)],
    "columns": [make_column_transformer((RobustScaler(), [2, 0]), remainder="passthrough")],
}


@pytest.mark.parametrize("classes", [("cat", "dog", "emu"), ("no", "yes"), (2, 5, 7, 9)])
@pytest.mark.parametrize("steps", STEPS)
def test_classifier(steps, classes):
    labels = np.array(classes)[X[:, : len(classes)].argmax(1)]
    pipeline = make_pipeline(*STEPS[steps], MLPClassifier(**PERCEPTRON)).fit(X, labels)
    for dtype, zipmap in ("float32", True), ("float64", False):
        model = to_onnx(pipeline, X[:1].astype(dtype), options={"zipmap": zipmap}, target_opset=17)
        network = rp.load_network(model) if steps == "projected" else assert_matches_runtime(model)
        assert network.classes == classes
        assert rp.frac_correct(network, rp.Dataset(X, pipeline.predict(X)), len(X)) == 1


@pytest.mark.parametrize("count", [2, 3])
def test_logistic_regression(count):
    estimator = LogisticRegression().fit(X, np.array(list("abc"))[X[:, :count].argmax(1)])
    network = assert_matches_runtime(to_onnx(estimator, X[:1], target_opset=17))
    assert np.array_equal(np.array(network.classes)[network(X).argmax(1)], estimator.predict(X))


@pytest.mark.parametrize("estimator", [MLPRegressor(**PERCEPTRON), LinearRegression()])
def test_regressor(estimator):
    network = rp.load_network(to_onnx(estimator.fit(X, X[:, :2]), X[:1], target_opset=17))
    assert network(X) == pytest.approx(estimator.predict(X), abs=1e-5)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    ("estimator", "dtype", "options"),
    [
        (LinearSVC(), "float32", None),
        (RidgeClassifier(), "float32", None),
        (LogisticRegression(), "float64", {"zipmap": False}),
        (MLPClassifier(**PERCEPTRON), "float32", {"zipmap": "columns"}),
    ],
)
def test_other_endings_keep_the_label(estimator, dtype, options, count, tmp_path):
    estimator.fit(X, np.array([3, 5, 9])[X[:, :count].argmax(1)])
    network = rp.load_network(
        to_onnx(estimator, X[:1].astype(dtype), options=options, target_opset=17)
    )
    labels = estimator.predict(X)
    assert rp.frac_correct(network, rp.Dataset(X, labels), len(X)) == 1
    box = [within(x - 1e-4, x + 1e-4, i) for i, x in enumerate(X[0].tolist())]
    for relation, verdict in ("==", "sat"), ("!=", "unsat"):
        text = query_text(len(box), 1, *box, f"({relation} Y_0 {labels[0]})")
        assert rp.verify_query(write(tmp_path / "q.vnnlib", text), network).verdict == verdict


def test_a_part_of_the_scores_needs_their_label():
    estimator = LinearSVC().fit(X, X[:, :2].argmax(1))
    model = to_onnx(estimator, X[:1].astype("float32"), target_opset=17)
    del model.graph.output[0]
    with pytest.raises(rp.UnsupportedError, match="only some of its scores"):
        rp.load_network(model)


def test_sigmoids_whose_total_varies_are_not_left_unnormalised():
    estimator = LogisticRegression().fit(X, X[:, :2].argmax(1))
    model = to_onnx(estimator, X[:1].astype(float), options={"zipmap": False}, target_opset=17)
    (intercept,) = (tensor for tensor in model.graph.initializer if tensor.name == "intercept")
    intercept.CopyFrom(numpy_helper.from_array(np.ones((1, 2)), "intercept"))
    with pytest.raises(rp.UnsupportedError, match="divides sigmoids by their total"):
        rp.load_network(model)
