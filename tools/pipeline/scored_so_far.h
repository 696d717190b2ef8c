#pragma once

#include "milgrad/tools/pipeline/predict.h"

namespace milgrad {

// The slides that an unfinished `predict` has scored, so that the same command again needn't encode them.
class ScoredSoFar {
 public:
  struct Recalled {
    SlideScores scores;         // What its row of the tables needs.
    bool has_old_maps = false;  // From a milgrad whose regions were wrong.
  };

  ScoredSoFar(const OutputFolder& folder, const PredictOptions& options, const Settings& settings);

  // Nothing if the slide's file, or anything else that decides its scores, has changed.
  std::optional<Recalled> recall(const InputFile& slide);
  // Call these before and after writing a slide's outputs. Only slides that recall() was asked for are remembered.
  void forget(const std::string& slide_id) const { folder_.remove(record(slide_id)); }
  void remember(const std::string& slide_id, const SlideScores& scores) const;
  // The same for a patient's slides together. Call them after recall() for each of those slides.
  std::optional<Scores> recall_patient(const std::string& case_id, const std::vector<InputFile>& slides);
  void remember_patient(const std::string& case_id, const Scores& scores) const;
  void clear() const { folder_.remove_all(".scored/"); }

 private:
  static std::string record(const std::string& slide_id) { return ".scored/" + slide_id + ".json"; }
  static std::string patient_record(const std::string& case_id) {
    return ".scored/patients/" + digest(case_id) + ".json";
  }
  std::optional<Recalled> read(const std::string& name) const;
  void write(const std::string& name, const SlideScores& scores) const;

  const OutputFolder& folder_;
  std::string job_;
  std::map<std::string, std::string> keys_;  // By record: a digest of all that decides its scores.
};

}  // namespace milgrad
