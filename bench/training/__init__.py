"""The parts of the benchmark that train."""
