"""Train a small CNN in PyTorch, export it, and find its robust accuracy at three radii.

Needs `pip install torch onnxscript scikit-learn`. Writes cnn.onnx and the folder cnn-run/.
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import reluproof as rp

torch.manual_seed(0)
digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)  # (samples, 1, 8, 8) in [0, 1]
train, test = slice(0, 1600), slice(1600, None)

# The model is trained on normalised images, and knows nothing of the normalisation.
mean, std = float(images[train].mean()), float(images[train].std())
inputs, labels = torch.tensor((images[train] - mean) / std), torch.tensor(digits.target[train])
model = nn.Sequential(
    nn.Conv2d(1, 6, kernel_size=4, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(6 * 4 * 4, 24),
    nn.ReLU(),
    nn.Linear(24, 10),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=1e-3)
for _ in range(20):
    for batch in torch.randperm(len(inputs)).split(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()
torch.onnx.export(model.eval(), (inputs[:1],), "cnn.onnx", verbose=False)

# Declaring the normalisation keeps the data, the radii and the witnesses in raw pixel units.
network = rp.load_network("cnn.onnx", mean=mean, std=std)
run = rp.evaluate(
    network,
    rp.Dataset(images[test], digits.target[test]),
    perturbation=[rp.LInfBall(radius) for radius in (0.01, 0.03, 0.05)],
    out="cnn-run",
)
print(run)
print("report:", run.report())
