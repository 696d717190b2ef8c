#pragma once

#include <filesystem>
#include <optional>
#include <variant>
#include <vector>

#include "milgrad/tools/job/compute.h"

namespace milgrad {

// One command's arguments. It keeps CLI11, which is slow to compile, out of the commands' files.
class CommandLine {
 public:
  using Target = std::variant<bool*, int*, int64_t*, uint64_t*, double*, std::string*, std::filesystem::path*,
                              std::optional<int>*, std::optional<double>*, std::vector<int>*, std::vector<std::string>*,
                              std::vector<std::filesystem::path>*>;
  struct HelpShown {};

  CommandLine(std::string command, std::string summary, std::vector<std::string> arguments);

  // A name without dashes is positional, a bool is a flag, and an option with a list may be repeated.
  void option(const std::string& name, Target target, const std::string& help);
  void required(const std::string& name, Target target, const std::string& help);
  // The help's heading over the options that follow.
  void group(const std::string& heading) { heading_ = heading; }

  // Adds the options that every command has, and fills the targets. Throws UsageError or HelpShown.
  void parse(const std::string& example);
  // Throws UsageError if an option under `heading` was given.
  void refuse_group(const std::string& heading, const std::string& why) const;

  const ComputeOptions& compute() const { return compute_; }
  // Call it when the command has ended. It does what --profile and --trace ask.
  void report_profile(const Monitor& monitor) const;

 private:
  struct Option {
    std::string name;
    Target target;
    std::string help, heading;
    bool required = false, given = false;
  };

  std::string command_, summary_, heading_ = "Options";
  std::vector<std::string> arguments_;
  std::vector<Option> options_;
  ComputeOptions compute_;
  bool profile_ = false;
  std::filesystem::path trace_;
};

}  // namespace milgrad
