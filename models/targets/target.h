#pragma once

#include <memory>
#include <optional>

#include "milgrad/models/scores.h"
#include "milgrad/models/training/batch.h"

namespace milgrad {

// From one network's single prediction to the unit that users are told.
struct OutputScale {
  double typical_output = 0;  // What the network says of the typical training patient,
  double typical = 0;         // and what users are told of that patient.
  double factor = 1;
};

// The maths of what is predicted. Its tables and pages are in tools/targets/.
class Target {
 public:
  virtual ~Target() = default;

  virtual bool has_classes() const { return false; }
  // How many logits a bag needs, with so many bags a step.
  virtual int64_t outputs(int64_t classes, int batch) const = 0;

  // What the loss needs of each bag of the store, as columns of a Batch. Only the `training` bags set their scale.
  virtual std::vector<Numbers> columns(const BagStore& /*bags*/, const std::vector<int>& /*training*/) const {
    return {};
  }
  // The mean over a batch, from a head's logits [bags, outputs].
  virtual Tensor loss(const Tensor& logits, const Batch& batch) const = 0;
  // From logits to the probabilities [bags, classes], or to a single prediction [bags, 1].
  virtual Tensor predictions(const Tensor& logits) const = 0;
  // For a single prediction. `predict` gives what the trained network says of a bag.
  virtual OutputScale scale(const BagStore& /*bags*/, const std::vector<int>& /*training*/,
                            const std::function<double(int bag)>& /*predict*/) const {
    return {};
  }

  // Turns scores whose predictions are still logits, with maps of a column a logit, into what users are told.
  Scores link(Scores scores, const OutputScale& scale) const;
};

// Fails if there is no target of that name.
const Target& target_named(const std::string& name);

}  // namespace milgrad
