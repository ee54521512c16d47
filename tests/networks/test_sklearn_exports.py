"""scikit-learn pipelines, exported here and now, predict what the estimator predicts."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import reluproof as rp
from support.onnx_models import assert_matches_runtime, normal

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
