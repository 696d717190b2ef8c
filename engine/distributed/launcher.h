#pragma once

#include <initializer_list>
#include <optional>

#include "milgrad/engine/distributed/sums.h"

// What mpirun, srun and sbatch tell a process through its environment.
namespace milgrad {

// The integer that begins the first of these variables that has one.
std::optional<int> environment_number(std::initializer_list<const char*> names);

// This process's place among those that a launcher started on its node.
int rank_on_node();

// The CPUs that are this process's: those that it may run on, but no more than its share of what Slurm or a container
// gave the job. OMP_NUM_THREADS overrides it.
int job_cpus();

// How many ranks mpirun or srun started together with this process: 1 if it is not a rank.
int launched_ranks();

// Starts MPI if there are several. Otherwise it returns nothing, and loads nothing.
std::shared_ptr<Ranks> join_ranks();

}  // namespace milgrad
