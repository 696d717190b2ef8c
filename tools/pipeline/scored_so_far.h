#pragma once

#include "milgrad/tools/pipeline/predict.h"

namespace milgrad {

// The slides that an unfinished `predict` has scored, so that the same command again needn't encode them.
class ScoredSoFar {
 public:
  struct Recalled {
    SlideScores scores;         // Its probabilities, number of tiles and what could not be checked.
    bool has_old_maps = false;  // From a milgrad whose regions were wrong.
  };

  ScoredSoFar(const OutputFolder& folder, const PredictOptions& options, const Settings& settings);

  // Nothing if the slide's file, or anything else that decides its scores, has changed.
  std::optional<Recalled> recall(const InputFile& slide);
  // Call these before and after writing a slide's outputs. Only slides that recall() was asked for are remembered.
  void forget(const std::string& slide_id) const { folder_.remove(record(slide_id)); }
  void remember(const std::string& slide_id, const SlideScores& scores) const;
  void clear() const { folder_.remove_all(".scored/"); }

 private:
  static std::string record(const std::string& slide_id) { return ".scored/" + slide_id + ".json"; }

  const OutputFolder& folder_;
  std::string job_;
  std::map<std::string, std::string> keys_;
};

}  // namespace milgrad
