# USGS LandsatLook. Needs AWS credentials, and you pay for the transfer.
url: https://landsatlook.usgs.gov/stac-server
collections:
  landsat: [landsat-c2l2-sr]
storage:
  - prefixes: ["https://landsatlook.usgs.gov/data/"]
    alternate: s3  # the https links lead to a login page
  - prefixes: ["s3://usgs-landsat/"]
    gdal: {AWS_REQUEST_PAYER: requester, AWS_REGION: us-west-2}
