#pragma once

#include "milgrad/models/familiarity.h"
#include "milgrad/models/heads/network.h"
#include "milgrad/tools/inference/predictor.h"

namespace milgrad {

// The one path from features to scores, for training's figures and for prediction alike.
class FeaturePredictor : public Predictor {
 public:
  FeaturePredictor(const Model& model, PredictorOptions options, const Monitor& monitor);

  // Slides and feature files.
  void predict(const std::vector<std::filesystem::path>& files_or_folders, const PredictionSink& sink) override;
  SlideScores score_tiles(std::span<const uint8_t> rgb, int size) override;
  SlideScores score_features(std::span<const float> features, int64_t width) override;

  // A float32 bag [tiles, width] that `fill` writes.
  Tensor make_bag(int64_t tiles, const std::function<void(std::span<float>)>& fill) const;
  Scores score(const Tensor& bag, int member) const;
  SlideScores score(const Tensor& bag) const;  // By the ensemble, and with how unfamiliar the bag is.
  SlideScores on_slide(Scores scores, TileLayout layout) const;

 private:
  // Returns what could not be checked.
  std::string check(const FeatureHeader& header, const std::string& source) const;
  SlideEncoder& slide_encoder();
  class PatientJoiner;
  void predict_file(const InputFile& input, PatientJoiner& results);
  void predict_slides(const std::vector<InputFile>& slides, PatientJoiner& results);

  ModelInfo info_;
  PredictorOptions options_;
  const Monitor& monitor_;
  SlideScales scales_;
  Compute compute_;
  const Target& target_;
  HeadConfig head_;
  std::vector<Network> members_;
  std::vector<OutputScale> output_scales_;  // One a member.
  std::optional<Familiarity> familiarity_;
  std::optional<SlideEncoder> encoder_;  // Made when it is first needed.
  bool noted_no_coordinates_ = false;
};

}  // namespace milgrad
