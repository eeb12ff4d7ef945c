"""From a STAC search to the passes that a job maps."""
