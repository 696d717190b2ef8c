#!/bin/bash
# Four GPUs share each step. Two minutes before the time limit they save a checkpoint; submit it again to go on.
#   sbatch end-to-end.sbatch --tiles tiles --out run
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
# Some versions of srun don't inherit --cpus-per-task.
exec srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" milgrad train "$@"
