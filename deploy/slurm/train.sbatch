#!/usr/bin/env bash
# Each kernel is compiled once for the whole job, and never again for the team. It needs no root:
# the first rank on each node starts that node's daemon, which ends with the job.
#
#   sbatch train.sbatch /nfs/team/cubind python train.py
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
set -euo pipefail

export CUBIND_SHARED_CACHE=file://${1:?name a folder that all nodes share}
# On the node's own disk, because home is often on NFS.
export CUBIND_CACHE_DIR=${TMPDIR:-/tmp}/cubind-cache-$UID
# The daemon has a worker for each core in the job's cpuset.
srun cubin run --fresh-caches -- "${@:2}"
