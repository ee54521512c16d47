"""The smallest change to a wine's free measurements that flips a scikit-learn pipeline.

Needs scikit-learn, skl2onnx and pandas. The data is the UCI Wine set (Aeberhard and Forina,
CC BY 4.0) that scikit-learn bundles; it is written to wine.csv to stand in for a file of your own.
"""

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reluproof as rp

wine = load_wine(as_frame=True)
wine.data.assign(cultivar=np.array(["A", "B", "C"])[wine.target]).to_csv("wine.csv", index=False)

names = list(pd.read_csv("wine.csv").columns.drop("cultivar"))
data = rp.load_dataset("wine.csv", label_column="cultivar")
features = data.inputs.astype(np.float32)
classifier = MLPClassifier((12,), max_iter=2000, random_state=0)
pipeline = make_pipeline(StandardScaler(), classifier).fit(features, data.labels)

# The scaler is part of the exported model, so everything below is in raw units.
net = rp.load_network(to_onnx(pipeline, features[:1]))
x = features[0]
result = rp.find_adversarial_example(
    net,
    x,
    label=data.labels[0],
    perturbation=rp.Box(
        features.min(0), features.max(0), fixed=[names.index("alcohol"), names.index("proline")]
    ),
    scale=features.std(0),  # so the distance counts standard deviations
    norm_order=1,  # which favours changing few features
)
print(result, end="\n\n")

changed = result.witness.perturbed_input
for name, before, after in zip(names, x, changed, strict=True):
    if not np.isclose(before, after):
        print(f"{name}: {before:.4g} -> {after:.4g}")
old, new = pipeline.predict(np.float32([x, changed]))
print(f"scikit-learn's own prediction goes from {old} to {new}")
assert result.optimal and old != new
