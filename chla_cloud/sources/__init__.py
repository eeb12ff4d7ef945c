"""From STAC providers and imagery on disk to passes."""
