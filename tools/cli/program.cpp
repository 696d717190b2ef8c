#include "milgrad/tools/cli/program.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/console.h"

namespace milgrad {
namespace {

// Its message also reaches status.csv, where a slide runs out of memory.
struct OutOfMemory : std::bad_alloc {
  const char* what() const noexcept override { return "out of memory; give the job more, or lower --threads"; }
};

struct Command {
  std::string_view name;  // One word or two.
  const char* summary;
  int (*run)(CommandLine&, const Monitor&);
};

constexpr Command kCommands[] = {
    {"extract", "Turn slides into feature files", extract_command},
    {"train", "Train a model, with folds by patient", train_command},
    {"predict", "Give slides their predictions, tile scores and heatmaps", predict_command},
    {"evaluate", "Score what predict wrote against labels and annotations", evaluate_command},
    {"compare", "Set runs side by side on the same patients", compare_command},
    {"table mixed-supervision", "Train and print Table 1 of Tourniaire et al. 2021", mixed_table_command},
    {"table end-to-end", "Train and print Tables I and II of Leiby et al. 2022", end_to_end_table_command},
    {"weights fetch", "Download weights into the cache", fetch_weights_command},
    {"weights convert", "Write weights in another container, under milgrad's or CLAM's names", convert_weights_command},
    {"weights inspect", "List the tensors and metadata of weights or a model", inspect_weights_command},
    {"weights pack", "Put a model and its encoder into one file that predicts offline", pack_weights_command},
    {"gradcheck", "Check the gradient of every op, loss and model", gradcheck_command},
    {"doctor", "Report versions and devices, and check each device's kernels", doctor_command},
    {"demo", "Run the whole job on generated slides", demo_command},
};

std::string overview() {
  std::string text =
      "Attention-based multiple-instance learning on whole-slide images\nUsage: milgrad COMMAND [OPTIONS]\n\n";
  for (const Command& command : kCommands) text += fmt::format("  {:<26}{}\n", command.name, command.summary);
  return text + "\nEach command has --help. Example:\n  milgrad demo --out demo\n";
}

// The words as a shell would take them again.
std::string shell_command(const std::filesystem::path& program, const std::vector<std::string>& words) {
  std::string command = program.filename();
  for (const std::string& word : words) {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_-./=:,+", c) != nullptr; };
    std::string quoted = "'";
    for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    command += " " + (!word.empty() && std::ranges::all_of(word, is_plain) ? word : quoted + "'");
  }
  return command;
}

int dispatch(const char* program, const std::vector<std::string>& words, Monitor monitor) {
  monitor.command = shell_command(program, words);
  std::string name;
  for (size_t used = 1; used <= std::min<size_t>(words.size(), 2); ++used) {
    name += (used == 1 ? "" : " ") + words[used - 1];
    const Command* command = std::ranges::find(kCommands, name, &Command::name);
    if (command == std::end(kCommands)) continue;
    CommandLine line(name, command->summary, {words.begin() + used, words.end()});
    const int code = command->run(line, monitor);
    line.report_profile(monitor);
    return code;
  }
  if (name == "--version") {
    fmt::print("milgrad {}\n", MILGRAD_VERSION);
  } else if (name.ends_with("--help") || name.ends_with("-h")) {
    fmt::print("{}", overview());
  } else {
    fail<UsageError>("{}\n\n{}", name.empty() ? "give a command" : "'" + name + "' is not a command", overview());
  }
  return 0;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  Console console;
  const auto report = [&](const char* message, int code) {
    console.end_line();
    if (job_ranks) {
      std::fprintf(stderr, "milgrad: rank %d: %s\n", job_ranks->rank(), message);
      job_ranks->abort(code);
    }
    std::fprintf(stderr, "milgrad: %s\n", message);
    return code;
  };
  std::set_new_handler([] { throw OutOfMemory(); });
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on a file's size then fails the write, as a full disk does.
  try {
    const int code = dispatch(argv[0], {argv + 1, argv + argc}, console.monitor());
    if (std::fflush(stdout) != 0) fail("cannot write the output: {}", std::strerror(errno));
    job_ranks.reset();
    return code;
  } catch (const CommandLine::HelpShown&) {
    return 0;
  } catch (const UsageError& error) {
    return report(error.what(), 2);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

}  // namespace milgrad
