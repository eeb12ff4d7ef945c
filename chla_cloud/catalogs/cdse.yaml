# Copernicus Data Space Ecosystem. Put its S3 keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
url: https://stac.dataspace.copernicus.eu/v1
collections:
  sentinel-2: [sentinel-2-l2a]
page_size: 50
storage:
  - prefixes: ["s3://eodata/"]
    connections: 4  # the free quota
    gdal: {AWS_S3_ENDPOINT: eodata.dataspace.copernicus.eu, AWS_VIRTUAL_HOSTING: "FALSE", AWS_HTTPS: "YES"}
