#!/bin/bash
# An MPI job with one rank for each GPU. It requeues itself before its time limit.
#
#   ./with-env sbatch --nodes=2 --gpus-per-node=4 slurm/gpu.sbatch my.toml [options of hpc run]
#
#SBATCH --job-name=hpc-gpu
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-gpu=1
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# Each rank sees all of its node's GPUs, as CUDA-aware MPI needs, and takes one by its local rank.
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --ntasks-per-node="$SLURM_GPUS_ON_NODE" \
    --ntasks=$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE)) \
    hpc run --device gpu --out "runs/job-$SLURM_JOB_ID" --resume "$@"
status=$?
if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
