#pragma once

#include "milgrad/models/heads/head.h"
#include "milgrad/models/training/bag_training.h"

namespace milgrad {

struct Training;

// A number that users can set: `--<name>` on the command line.
struct RecipeOption {
  enum class Kind { kWhole, kReal, kFlag };

  std::string name;
  double value = 0;  // At first, the default.
  std::string help;
  Kind kind = Kind::kWhole;
  double least = 0;
  double most = 1e9;
};

// One value. With one bag a step on a GPU, it must do the same ops at each call, and may neither upload nor read
// values.
using BatchLoss = std::function<Tensor(const Batch& batch, const HeadOutput& output)>;
// From all validation bags, without their features, and their logits. The epoch with the lowest score is kept.
using ValidationScore = std::function<double(const Batch& bags, const Tensor& logits)>;

// A way to train a head on features: what `--recipe` names.
struct Recipe {
  std::string name;
  std::string head;                   // A registered head's name.
  Numbers head_options;               // Those that users can't set.
  std::vector<RecipeOption> options;  // The head gets these too.
  std::vector<std::string> columns;   // Numeric columns of the label table, for Batch::column().

  int batch = 1;  // Bags a step.
  double dropout = 0.25;
  FitOptions fit;
  std::optional<UpdateRule> published_rule;  // For --as-published, if the paper's differs.

  BatchLoss loss;              // By default, the target's.
  ValidationScore validation;  // By default, the target's loss.
  // The one target that those two are written for, if either is set: "classes", "value" or "survival".
  std::string target = "classes";

  // For a recipe with phases or steps of its own. It replaces train_in_batches().
  std::function<History(const Training&)> train;
  bool takes_any_batch = true;     // If not, --batch is refused.
  bool reads_annotations = false;  // If so, each Bag has its tumor_tiles.

  // Fails with a UsageError if it has no such option, or the value is out of range.
  void set(const std::string& option, double value);
  HeadConfig head_config(int64_t inputs, int64_t outputs) const;
};

}  // namespace milgrad
