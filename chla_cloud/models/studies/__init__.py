"""Published algorithms, the two studies' procedures, and comparisons of models."""
