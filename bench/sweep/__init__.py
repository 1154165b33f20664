"""Single ops at shapes drawn from a seed, timed beside the peers and the roofline."""
