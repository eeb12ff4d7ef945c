# Microsoft Planetary Computer. Needs no account; each read is signed with a short-lived token.
url: https://planetarycomputer.microsoft.com/api/stac/v1
collections:
  sentinel-2: [sentinel-2-l2a]
  landsat: [landsat-c2-l2]
page_size: 250
storage:
  - prefixes:
      - https://sentinel2l2a01.blob.core.windows.net/
      - https://landsateuwest.blob.core.windows.net/
    sign: planetary-computer
