#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/pipeline/paper_table.h"

namespace milgrad {

int mixed_table_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  FeatureOptions features;
  std::vector<std::string> mapping;
  int seeds = 1;
  bool more = false;
  line.required("--features", &features.features, "A folder of feature files");
  line.option("--slides", &features.scale.slides, "The slides of another tool's features, for their bounds and scale");
  line.option("--seeds", &seeds, "Repeat each row with this many seeds, from --seed on");
  line.option("--more-rows", &more, "Add phase 1 alone, and the paper's follow-up");
  add_annotation_options(line, features.annotations);
  add_scale_options(line, features.scale);
  add_label_options(line, options.labels, mapping);
  add_single_target_options(line, options);
  add_training_options(line, options);
  add_feature_options(line, features);
  const RecipeOptions recipe_options(line);
  line.parse(
      "milgrad table mixed-supervision --features features --labels labels.csv --annotations annotations --out table");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  features.recipe_options = recipe_options.given();
  if (options.labels.table.empty() || features.annotations.folder.empty())
    fail<UsageError>("--labels and --annotations are required");
  fmt::print("{}", mixed_supervision_table(options, features, seeds, more, monitor));
  return 0;
}

}  // namespace milgrad
