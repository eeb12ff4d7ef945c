"""A simulated coast with a known answer, written as real files."""
