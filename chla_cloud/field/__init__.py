"""Field samples, and their matchups with imagery."""
