#include "milgrad/tools/pipeline/evaluate.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int evaluate_command(CommandLine& line, const Monitor& monitor) {
  EvaluateOptions options;
  std::vector<std::string> mapping;
  line.required("folder", &options.folder, "What predict wrote");
  add_annotation_options(line, options.annotations);
  add_label_options(line, options.labels, mapping);
  add_target_options(line, options.labels);
  line.parse("milgrad evaluate predictions --labels labels.csv --annotations annotations");
  finish_label_options(options.labels, mapping);
  if (options.labels.table.empty()) fail<UsageError>("--labels is required");
  fmt::print("{}", evaluate_folder(options, monitor).summary());
  fmt::print("report: {}\n", (options.folder / "report.html").string());
  return 0;
}

}  // namespace milgrad
