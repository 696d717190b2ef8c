#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int train_command(CommandLine& line, const Monitor& monitor) {
  TrainOptions options;
  ClamRunOptions clam;
  std::vector<std::string> mapping;
  line.required("--features", &clam.features, "A folder of feature files");
  line.option("--recipe", &options.recipe,
              "clam-sb, clam-mb, abmil, clam-mixed or ms-clam [clam-sb; with --annotations, clam-mixed]");
  add_label_options(line, options.labels, mapping);
  add_training_options(line, options);
  line.group("Slides");
  add_annotation_options(line, clam.annotations);
  add_scale_options(line, clam.scale);
  line.group("On features");
  add_clam_options(line, clam);
  line.option("--subtyping", &clam.losses.subtyping, "Classes exclude one another within a slide");
  line.option("--annotated-share", &clam.annotated_share, "The share of the annotated slides that give tile labels");
  line.option("--phase-one-only", &clam.phase_one_only, "Stop clam-mixed after its first phase");
  line.parse("milgrad train --features features --labels labels.csv --annotations annotations --out run");
  finish_label_options(options.labels, mapping);
  options.compute = line.compute();
  if (options.labels.table.empty()) fail<UsageError>("--features needs --labels");
  fmt::print("{}", train_on_features(options, clam, monitor).summary());
  fmt::print("model: {}\n", (options.out / "model.safetensors").string());
  return 0;
}

}  // namespace milgrad
