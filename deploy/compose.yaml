# JOB_FOLDER=/path/with/job.yaml docker compose -f deploy/compose.yaml up --exit-code-from run
# The scheduler runs any code that it is sent, so no port is published.
x-chla: &chla
  image: chla-cloud:0.3.0
  build: ..
  user: "${CHLA_UID:-1000}"
  volumes: ["${JOB_FOLDER:?name the folder that holds job.yaml}:/job"]
  working_dir: /job
  environment:
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT: 5m
    HOME: /tmp
    NUMBA_CACHE_DIR: /tmp/numba
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_REGION:

services:
  scheduler:
    <<: *chla
    command: [dask, scheduler]
  worker:
    <<: *chla
    command: [dask, worker, --nthreads, "6", --memory-limit, 4GiB]
    depends_on: [scheduler]
    deploy: {replicas: 4, resources: {limits: {cpus: "2"}}}
  run:
    <<: *chla
    command: [chla, run, job.yaml]
    depends_on: [scheduler, worker]
