#!/bin/bash
# Strong and weak scaling of a case, from 1 rank or worker up to the allocation, by doubling.
# Submit it from the repository's root. A pool job scales within the first node.
#
#   ./with-env sbatch --nodes=4 --ntasks-per-node=64 slurm/scaling.sbatch my.toml [hdf5]
#
#SBATCH --job-name=hpc-scaling
#SBATCH --exclusive
#SBATCH --time=02:00:00
set -eu

counts=()
for ((count = 1; count <= SLURM_NTASKS; count *= 2)); do counts+=("$count"); done
unset SLURM_NNODES SLURM_JOB_NUM_NODES  # Or srun would spread each step over all nodes.
python -m drivers.benchmarks.scaling "runs/scaling-$SLURM_JOB_ID" "$@" --counts "${counts[@]}" \
    --launcher srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --distribution=block,Pack --ntasks
