#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/features/slide_encoder.h"
#include "milgrad/tools/inference/model_file.h"
#include "milgrad/tools/inference/slide_scores.h"
#include "milgrad/tools/job/shard.h"

namespace milgrad {

// What is unset follows the model. What is set must agree with it.
struct PredictorOptions {
  EncoderOptions encoder;
  CuttingOptions cutting;
  ComputeOptions compute;
  LabelOptions patients;  // Its slide_table, if any, says which slides are one patient's.
};

// Every input ends in `scored` returning or in `failed`, on the calling thread.
struct PredictionSink {
  std::function<void(const std::string& slide_id, const SlideScores& scores)> scored;
  std::function<void(const std::string& slide_id, const std::string& reason)> failed;
  // Follows once all of a patient's slides are scored, with what the model says of them together.
  std::function<void(const std::string& case_id, const Scores& scores)> patient_scored = [](const std::string&,
                                                                                            const Scores&) {};
  // May be asked before a patient's slides are encoded. True if all their results are known already: they then end in
  // none of the above.
  std::function<bool(const std::string& case_id, const std::vector<InputFile>& slides)> recall =
      [](const std::string&, const std::vector<InputFile>&) { return false; };
  SharedFolder* folder = nullptr;  // If set, the inputs of other shards are left out.
};

// A model made ready to run: one implementation for heads on features, and one for networks on pixels.
class Predictor {
 public:
  virtual ~Predictor() = default;
  virtual void predict(const std::vector<std::filesystem::path>& files_or_folders, const PredictionSink& sink) = 0;

  // One bag from memory: RGB tiles [tiles, size, size, 3] at the model's scale, or features [tiles, width].
  virtual SlideScores score_tiles(std::span<const uint8_t> rgb, int size) = 0;
  virtual SlideScores score_features(std::span<const float> features, int64_t width) = 0;

 protected:
  static void expect_tile_size(int given, int wanted);
};

// `monitor` must outlive it.
std::unique_ptr<Predictor> make_predictor(const Model& model, PredictorOptions options, const Monitor& monitor);

}  // namespace milgrad
