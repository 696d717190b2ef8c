#!/bin/bash
# A task for each fold. The last to end finishes the run. For other than five folds, give --array=1-N and --folds N.
#   sbatch folds.sbatch --features features --labels labels.csv --out run
#SBATCH --array=1-5
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
exec milgrad train "$@" --only-fold "$SLURM_ARRAY_TASK_ID"
