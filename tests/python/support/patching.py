"""A way to patch ONNX Runtime for one test alone, as the others compare Plait with it."""

import contextlib

import onnxruntime
import plait


@contextlib.contextmanager
def patched_onnxruntime():
    names = "InferenceSession", "IOBinding", "SessionOptions", "RunOptions"
    saved = {cls: dict(vars(cls)) for cls in (getattr(onnxruntime, name) for name in names)}
    plait.patch_onnxruntime()
    try:
        yield onnxruntime
    finally:
        for cls, members in saved.items():
            for name, member in dict(vars(cls)).items():
                if name not in members:
                    delattr(cls, name)
                elif member is not members[name]:
                    setattr(cls, name, members[name])
