# Copernicus Data Space Ecosystem. Put its S3 keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
url: https://stac.dataspace.copernicus.eu/v1
collections:
  sentinel-2: [sentinel-2-l2a]
band_assets:
  sentinel-2: [
    B02_10m, B03_10m, B04_10m, B08_10m,
    B01_20m, B02_20m, B03_20m, B04_20m, B05_20m, B06_20m, B07_20m, B8A_20m, B11_20m, B12_20m, SCL_20m,
    B01_60m, B02_60m, B03_60m, B04_60m, B05_60m, B06_60m, B07_60m, B8A_60m, B09_60m, B11_60m, B12_60m,
  ]
page_size: 50
storage:
  - prefixes: ["s3://eodata/"]
    connections: 4  # the free quota
    gdal: {AWS_S3_ENDPOINT: eodata.dataspace.copernicus.eu, AWS_VIRTUAL_HOSTING: "FALSE", AWS_HTTPS: "YES"}
