"""The Zarr stores of the water mask and of daily Chl-a."""
