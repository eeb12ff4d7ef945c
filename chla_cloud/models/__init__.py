"""From reflectance to Chl-a. Knows nothing of STAC or of the cube."""
