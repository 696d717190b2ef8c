#pragma once

#include <memory>

#include "milgrad/models/training/batch.h"

namespace milgrad {

// The maths of what is predicted. Its tables and pages are in tools/targets/.
class Target {
 public:
  virtual ~Target() = default;

  // The mean over a batch, from a head's logits [bags, outputs].
  virtual Tensor loss(const Tensor& logits, const Batch& batch) const = 0;
  // From logits to what users are told, in the same shape.
  virtual Tensor predictions(const Tensor& logits) const = 0;
};

// Fails if there is no target of that name.
const Target& target_named(const std::string& name);

}  // namespace milgrad
