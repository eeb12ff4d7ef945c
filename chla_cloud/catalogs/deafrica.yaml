# Digital Earth Africa. Needs no account.
url: https://explorer.digitalearth.africa/stac
collections:
  sentinel-2: [s2_l2a_c1]
  landsat: [ls8_sr, ls9_sr]
storage:
  - prefixes: ["s3://deafrica-"]
    gdal: {AWS_NO_SIGN_REQUEST: "YES", AWS_S3_ENDPOINT: s3.af-south-1.amazonaws.com, AWS_REGION: af-south-1}
