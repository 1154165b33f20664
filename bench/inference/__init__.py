"""The parts of the benchmark that run models."""
