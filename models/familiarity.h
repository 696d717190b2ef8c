#pragma once

#include <functional>

#include "milgrad/engine/tensor.h"
#include "milgrad/models/scores.h"
#include "milgrad/weights/state_dict.h"

// Whether a bag is unlike a model's training features. docs/unfamiliar-slides.md describes the method.
namespace milgrad {

struct TrainingSlide {
  int64_t tiles;
  int patient;  // Patients are numbered from 0.
};

// A few float32 tensors for Familiarity, the same for the same inputs. There are none if no limit can be set: with
// fewer than five patients, or features that hardly ever differ. `features(i)` gives slide i as a float32
// [tiles, width] tensor on the CPU. It is called from this thread, at most once for a slide.
StateDict summarise_features(const std::vector<TrainingSlide>& slides,
                             const std::function<Tensor(size_t slide)>& features);

// Where the training tiles lie. It is all that fitting and scoring share.
struct FeatureCloud {
  Tensor centre;  // [width]
  Tensor spread;  // [width]
  // [rank, width]. The orthogonal directions in which standardised tiles vary most. A row's squared length is the share
  // of a tile's squared distance along it that is forgiven, so it is below 1.
  Tensor directions;

  // Both take [tiles, width]. A distance is always finite.
  Tensor standardise(const Tensor& tiles) const;
  std::vector<float> distances(const Tensor& tiles) const;
};

class Familiarity {
 public:
  // From the tensors of summarise_features() under `prefix`. Fails, naming the source, if they are damaged or not of
  // this width.
  Familiarity(const Device& device, const StateDict& stored, const std::string& prefix, int64_t width);

  // Sets scores.unfamiliarity and scores.tile_unfamiliarity. `bag` is float32 [tiles, width] on the device.
  void rate(const Tensor& bag, Scores& scores) const;

 private:
  FeatureCloud cloud_;
  float tile_limit_ = 0;
  std::vector<float> bag_limits_;  // Of the mean distance of 1, 2, ... tiles. The last serves all larger bags.
};

}  // namespace milgrad
