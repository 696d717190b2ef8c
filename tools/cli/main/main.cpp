#include "milgrad/tools/cli/program.h"

int main(int argc, char** argv) { return milgrad::run_command_line(argc, argv); }
