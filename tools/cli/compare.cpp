#include "milgrad/tools/pipeline/compare.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int compare_command(CommandLine& line, const Monitor& monitor) {
  CompareOptions options;
  std::vector<std::string> mapping;
  line.required("runs", &options.runs,
                "Folders that train wrote or, with --labels, that predict wrote. The first is the baseline");
  line.option("--out", &options.out, "A folder for the table, the page and the curves");
  add_label_options(line, options.labels, mapping);
  add_target_options(line, options.labels);
  line.parse("milgrad compare run-a run-b --out comparison");
  finish_label_options(options.labels, mapping);
  fmt::print("{}", compare_runs(options, monitor).text());
  if (!options.out.empty()) fmt::print("report: {}\n", (options.out / "comparison.html").string());
  return 0;
}

}  // namespace milgrad
