#pragma once

#include "milgrad/tools/cli/command_line.h"
#include "milgrad/tools/pipeline/pixel_training.h"

// What `train` and `table end-to-end` share.
namespace milgrad {

void add_tile_folder_options(CommandLine& line, TileInputs& inputs);
void add_tile_run_options(CommandLine& line, TileInputs& inputs, TileRunOptions& tiles);

// From now on SIGINT and SIGTERM cancel the job at its next report of progress, which lets it save a checkpoint.
Monitor stopping_on_signals(const Monitor& monitor);

}  // namespace milgrad
