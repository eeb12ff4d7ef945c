# Microsoft Planetary Computer. Needs no account; each read is signed with a short-lived token.
url: https://planetarycomputer.microsoft.com/api/stac/v1
collections:
  sentinel-2: [sentinel-2-l2a]
  landsat: [landsat-c2-l2]
band_assets:
  sentinel-2: [B01, B02, B03, B04, B05, B06, B07, B08, B8A, B09, B11, B12, SCL]
  landsat: [coastal, blue, green, red, nir08, swir16, swir22, qa_pixel, qa_radsat, qa_aerosol]
page_size: 250
storage:
  - prefixes:
      - https://sentinel2l2a01.blob.core.windows.net/
      - https://landsateuwest.blob.core.windows.net/
    sign: planetary-computer
