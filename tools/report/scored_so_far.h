#pragma once

#include "milgrad/tools/report/predict.h"

namespace milgrad {

// The slides that an unfinished `predict` has scored, so that the same command again needn't encode them.
class ScoredSoFar {
 public:
  ScoredSoFar(const PredictOptions& options, const Settings& settings);

  // The slide's probabilities and number of tiles, unless its file or anything else that decides them has changed.
  std::optional<SlideScores> recall(const InputFile& slide);
  // Call these before and after writing a slide's outputs. Only slides that recall() was asked for are remembered.
  void forget(const std::string& slide_id) const { remove(record(slide_id)); }
  void remember(const std::string& slide_id, const SlideScores& scores) const;
  void clear() const { remove_all(folder_); }

 private:
  std::filesystem::path record(const std::string& slide_id) const { return folder_ / (slide_id + ".json"); }

  std::filesystem::path folder_;
  std::string job_;
  std::map<std::string, std::string> keys_;
};

}  // namespace milgrad
