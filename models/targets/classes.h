#pragma once

#include "milgrad/engine/fused_ops.h"
#include "milgrad/models/targets/target.h"

namespace milgrad {

// A mean loss over the rows of logits, with int32 labels.
using Loss = std::function<Tensor(const Tensor& logits, const Tensor& labels)>;

// A user's losses, to replace a recipe's own. Either may be empty.
struct CustomLosses {
  Loss slide_loss, tile_loss;
};

// One of two or more classes, with an output for each.
class ClassTarget : public Target {
 public:
  static constexpr const char* kName = "classes";

  bool has_classes() const override { return true; }
  int64_t outputs(int64_t classes, int /*batch*/) const override { return classes; }
  Tensor loss(const Tensor& logits, const Batch& batch) const override { return cross_entropy(logits, batch.labels); }
  Tensor predictions(const Tensor& logits) const override { return softmax(logits, 1); }
};

}  // namespace milgrad
