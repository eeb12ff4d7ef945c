# Element 84's Earth Search. Sentinel-2 is free. Landsat needs AWS credentials, and you pay for the transfer.
url: https://earth-search.aws.element84.com/v1
collections:
  # Each has gaps that the other fills. The first wins a tie: it keeps negative reflectance.
  sentinel-2: [sentinel-2-c1-l2a, sentinel-2-l2a]
  landsat: [landsat-c2-l2]
band_assets:
  sentinel-2: [coastal, blue, green, red, rededge1, rededge2, rededge3, nir, nir08, nir09, swir16, swir22, scl]
  landsat: [coastal, blue, green, red, nir08, swir16, swir22, qa_pixel, qa_radsat, qa_aerosol]
storage:
  - prefixes: ["s3://usgs-landsat/"]
    gdal: {AWS_REQUEST_PAYER: requester, AWS_REGION: us-west-2}
