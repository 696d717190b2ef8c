#pragma once

#include "milgrad/models/training/bag_store.h"
#include "milgrad/tools/pipeline/feature_cohort.h"

namespace milgrad {

// The bags that a cohort's folds train on. Test slides get none, so nothing of theirs can reach training.
class TrainingBags {
 public:
  enum class Unit { kSlide, kCase };
  // Gives a slide's annotated tiles. Only a bag of one slide has any.
  using TumorTiles = std::function<std::vector<int32_t>(size_t slide)>;

  // `data` must outlive it.
  TrainingBags(const FeatureCohort& data, Unit unit, const TumorTiles& tumor_tiles);

  const std::vector<Bag>& bags() const { return bags_; }
  // The bags that hold these slides.
  std::vector<int> of(const std::vector<size_t>& slides) const;

  // Reads every file, so that a bad one is found before training. `cache` must outlive the store. With `keep_on_host`,
  // it holds the features even if the device has its own copy.
  std::unique_ptr<BagStore> load(const Device& device, FeatureCache& cache, int batch, bool keep_on_host) const;

 private:
  void require_room(const Device& device, int batch) const;

  const FeatureCohort& data_;
  std::vector<Bag> bags_;
  std::vector<FeatureFiles> files_;  // By bag.
  std::map<size_t, int> bag_of_slide_;
};

}  // namespace milgrad
