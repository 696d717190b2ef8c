#pragma once

#include "milgrad/engine/distributed/sums.h"
#include "milgrad/tools/cli/command_line.h"

// Each declares its options, parses them, does its job and returns the exit code.
namespace milgrad {

// Set by a command that joins other processes. run_command_line() ends them all if it fails, and otherwise waits for
// them.
inline std::shared_ptr<Ranks> job_ranks;

int extract_command(CommandLine& line, const Monitor& monitor);
int train_command(CommandLine& line, const Monitor& monitor);
int predict_command(CommandLine& line, const Monitor& monitor);
int evaluate_command(CommandLine& line, const Monitor& monitor);
int compare_command(CommandLine& line, const Monitor& monitor);
int mixed_table_command(CommandLine& line, const Monitor& monitor);
int end_to_end_table_command(CommandLine& line, const Monitor& monitor);
int fetch_weights_command(CommandLine& line, const Monitor& monitor);
int convert_weights_command(CommandLine& line, const Monitor& monitor);
int inspect_weights_command(CommandLine& line, const Monitor& monitor);
int pack_weights_command(CommandLine& line, const Monitor& monitor);
int gradcheck_command(CommandLine& line, const Monitor& monitor);
int doctor_command(CommandLine& line, const Monitor& monitor);
int demo_command(CommandLine& line, const Monitor& monitor);

}  // namespace milgrad
