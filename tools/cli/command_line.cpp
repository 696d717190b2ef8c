#include "milgrad/tools/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "milgrad/engine/distributed/launcher.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/profile.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

// CLI11 would read 010 as octal.
std::string without_leading_zeros(std::string number) {
  const size_t first = number.find_first_not_of("+- ");
  while (first != number.npos && number[first] == '0' &&
         std::isdigit(static_cast<unsigned char>(number[first + 1])) != 0)
    number.erase(first, 1);
  return number;
}

bool takes_whole_numbers(const CommandLine::Target& target) {
  return std::holds_alternative<int*>(target) || std::holds_alternative<int64_t*>(target) ||
         std::holds_alternative<uint64_t*>(target) || std::holds_alternative<std::optional<int>*>(target) ||
         std::holds_alternative<std::vector<int>*>(target);
}

template <class T>
CLI::Option* bind_option(CLI::App& app, const std::string& name, T* target, const std::string& help) {
  if constexpr (std::is_same_v<T, bool>) {
    return app.add_flag(name, *target, help);
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {  // CLI11 would read a path only up to a space.
    return app
        .add_option_function<std::string>(
            name, [target](const std::string& text) { *target = text; }, help)
        ->type_name("PATH");
  } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
    const auto assign = [target](const std::vector<std::string>& texts) { target->assign(texts.begin(), texts.end()); };
    return app.add_option_function<std::vector<std::string>>(name, assign, help)->type_name("PATH");
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return app.add_option(name, *target, help)->allow_extra_args(!name.starts_with('-'));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return app.add_option(name, *target, help)->capture_default_str();
  } else {
    return app.add_option(name, *target, help);
  }
}

}  // namespace

CommandLine::CommandLine(std::string command, std::string summary, std::vector<std::string> arguments)
    : command_("milgrad " + std::move(command)), summary_(std::move(summary)), arguments_(std::move(arguments)) {}

void CommandLine::option(const std::string& name, Target target, const std::string& help) {
  options_.push_back({name, target, help, heading_});
}

void CommandLine::required(const std::string& name, Target target, const std::string& help) {
  options_.push_back({name, target, help, heading_, true});
}

void CommandLine::parse(const std::string& example) {
  std::optional<int> threads;
  group("Every command");
  option("--device", &compute_.device, "auto, cpu, cuda or cuda:N");
  option("--precision", &compute_.precision, "auto, fp32, int16 (CPU), fp16 or bf16 (GPU)");
  option("--threads", &threads, "CPU threads [the CPUs that the job was given]");
  option("--profile", &profile_, "Print the time of each stage and op, against this machine's ceilings");
  option("--trace", &trace_, "Write a timeline that Perfetto opens");

  CLI::App app(summary_, command_);
  app.footer("Example:\n  " + example);
  app.get_formatter()->column_width(34);
  std::vector<CLI::Option*> bound;
  for (const Option& option : options_) {
    require(std::ranges::count(options_, option.name, &Option::name) == 1,
            "{} has an option {} of its own, so a recipe's option needs another name", command_, option.name);
    bound.push_back(
        std::visit([&](auto* target) { return bind_option(app, option.name, target, option.help); }, option.target));
    bound.back()->required(option.required)->group(option.heading);
    if (takes_whole_numbers(option.target)) bound.back()->transform(without_leading_zeros);
  }
  app.set_config("--config", "", "A file of options, a line each: tile-size = 224")->group(heading_);
  app.allow_config_extras(false);
  try {
    app.parse(std::vector<std::string>(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}; see {} --help", error.what(), command_);
  }
  for (size_t i = 0; i < options_.size(); ++i) options_[i].given = bound[i]->count() > 0;
  if (threads && (*threads < 1 || *threads > 1024)) fail<UsageError>("--threads must be from 1 to 1024");
  set_cpu_threads(threads.value_or(job_cpus()));
  if (!trace_.empty()) check_trace_path(trace_);
  if (profile_ || !trace_.empty()) profiler::start();
}

void CommandLine::report_profile(const Monitor& monitor) const {
  if (!profiler::running()) return;
  const profiler::Profile profile = profiler::stop();
  std::fflush(stdout);
  if (profile_) monitor.note("\n" + profile_report(profile));
  if (!trace_.empty()) write_trace(trace_, profile);
}

void CommandLine::refuse_group(const std::string& heading, const std::string& why) const {
  for (const Option& option : options_) {
    if (option.given && option.heading == heading) fail<UsageError>("{} {}", option.name, why);
  }
}

}  // namespace milgrad
