#!/bin/bash
# Eight tasks split the slides. The last to end writes predictions.csv.
#   sbatch predict.sbatch new-slides --model run --out predictions
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
exec milgrad predict "$@" --shard slurm
