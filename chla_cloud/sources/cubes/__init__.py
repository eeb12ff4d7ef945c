"""Other people's NetCDF and Zarr cubes, read as the CF conventions describe them."""
