"""ONNX models to the IR. `model.import_onnx` is the way in; `rules` maps operators to lowerings."""
