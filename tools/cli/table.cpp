#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/pipeline/paper_table.h"

namespace milgrad {

int mixed_table_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  ClamRunOptions clam;
  std::vector<std::string> mapping;
  int seeds = 1;
  bool more = false;
  line.required("--features", &clam.features, "A folder of feature files");
  line.option("--slides", &clam.scale.slides, "The slides of another tool's features, for their bounds and scale");
  line.option("--seeds", &seeds, "Repeat each row with this many seeds, from --seed on");
  line.option("--more-rows", &more, "Add phase 1 alone and MS-CLAM");
  add_annotation_options(line, clam.annotations);
  add_scale_options(line, clam.scale);
  add_label_options(line, options.labels, mapping);
  add_training_options(line, options);
  add_clam_options(line, clam);
  line.parse(
      "milgrad table mixed-supervision --features features --labels labels.csv --annotations annotations --out table");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  if (options.labels.table.empty() || clam.annotations.folder.empty())
    fail<UsageError>("--labels and --annotations are required");
  fmt::print("{}", mixed_supervision_table(options, clam, seeds, more, monitor));
  return 0;
}

}  // namespace milgrad
