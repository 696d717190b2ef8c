#include "milgrad/engine/distributed/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <thread>

#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/module.h"

namespace milgrad {

std::optional<int> environment_number(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* text = std::getenv(name);
    int number = 0;
    if (text != nullptr && std::from_chars(text, text + std::strlen(text), number).ec == std::errc()) return number;
  }
  return std::nullopt;
}

// Here and below, the names are Open MPI's, MPICH's and srun's. The last comes last because mpirun may use srun.
int rank_on_node() {
  return environment_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}).value_or(0);
}

int job_cpus() {
  if (environment_number({"OMP_NUM_THREADS"})) return cpu_threads();
  int64_t on_node = environment_number({"SLURM_CPUS_ON_NODE"}).value_or(std::thread::hardware_concurrency());
  if (int64_t quota = 0, period = 0; std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    on_node = std::min(on_node, (quota + period - 1) / period);
  const int sharers =
      environment_number({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}).value_or(1);
  const int share = environment_number({"SLURM_CPUS_PER_TASK"}).value_or(on_node / std::max(sharers, 1));
  return std::clamp(share, 1, cpu_threads());
}

int launched_ranks() {
  // A count alone is inherited by whatever runs inside a job. Only a rank gets a number from PMI, through which MPI
  // starts.
  if (!environment_number({"PMIX_RANK", "PMI_RANK"})) return 1;
  if (const auto by_mpirun = environment_number({"OMPI_COMM_WORLD_SIZE"})) return *by_mpirun;
  // `srun --pty` gives only its first task a shell, and what is typed there has no peers.
  if (isatty(STDIN_FILENO) != 0) return 1;
  return environment_number({"PMI_SIZE", "SLURM_STEP_NUM_TASKS"}).value_or(1);
}

std::shared_ptr<Ranks> join_ranks() {
  constexpr int kPatienceSeconds = 120;
  const int launched = launched_ranks();
  if (launched <= 1) return nullptr;
  // Open MPI's plug-ins look for its symbols among the global ones.
  const auto open = reinterpret_cast<Ranks* (*)(int)>(load_module("mpi", "an MPI library", Symbols::kGlobal));
  std::shared_ptr<Ranks> ranks(open(environment_number({"MILGRAD_RANK_TIMEOUT"}).value_or(kPatienceSeconds)));
  require(ranks->size() == launched,
          "{} processes were started, and MPI joins {}: use srun --mpi=pmix, or the mpirun of the MPI that milgrad was "
          "built with",
          launched, ranks->size());
  return ranks;
}

}  // namespace milgrad
