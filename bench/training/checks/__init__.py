"""What `check_training.py` runs. All of it needs PyTorch: `prepare.py` provides it."""
