#!/usr/bin/env bash
# sbatch deploy/slurm.sh job.yaml, in an environment that has chla-cloud.
# Other users of the cluster can reach the scheduler's port: set Dask's TLS options if you do not trust them.
#SBATCH --job-name=chla
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
set -euo pipefail

host="${SLURMD_NODENAME}"
port=$((20000 + SLURM_JOB_ID % 10000))
export DASK_SCHEDULER_ADDRESS="tcp://${host}:${port}"
export DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=5m  # on a shared file system the scheduler starts slowly
trap 'kill $(jobs -p)' EXIT

dask scheduler --host "${host}" --port "${port}" --no-dashboard --dashboard-address "${host}:0" &
srun --cpus-per-task="${SLURM_CPUS_PER_TASK}" bash -c \
    'exec dask worker --host "${SLURMD_NODENAME}" --nthreads "${SLURM_CPUS_PER_TASK}" --no-dashboard --dashboard-address "${SLURMD_NODENAME}:0"' &
chla run "${1:-job.yaml}"
