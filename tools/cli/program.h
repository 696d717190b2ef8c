#pragma once

namespace milgrad {

// All of the `milgrad` command, with the heads and recipes that are registered by then. Returns the exit code.
int run_command_line(int argc, char** argv);

}  // namespace milgrad
