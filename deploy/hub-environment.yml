# For the notebook server and the Dask Gateway workers of a hub alike, from the root of a clone:
#   conda env create -f deploy/hub-environment.yml
name: chla
channels: [conda-forge]
dependencies:
  - python=3.11
  - ipykernel
  - pip
  - pip:
      - ..[gateway,ml,stackstac]
