"""The parts of the benchmark that train, and PyTorch's side of `check_training.py`."""
