#!/bin/bash
# Eight tasks split the slides, and merge their status.csv. Submit it again to do what is left.
#   sbatch extract.sbatch slides --out features
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
exec milgrad extract "$@" --shard slurm
