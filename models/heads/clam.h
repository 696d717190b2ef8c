#pragma once

#include "milgrad/engine/layers.h"
#include "milgrad/engine/noise.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

struct ClamConfig {
  int64_t inputs = 1024;
  int64_t classes = 2;
  bool multi_branch = false;  // An attention branch and a classifier for each class.
  int64_t hidden = 512;
  int64_t attention = 256;  // 384 in the "big" model.
  double dropout = 0.25;

  // From the shapes of the tensors under `prefix`.
  static ClamConfig of(const StateDict& stored, const std::string& prefix = {});
};

struct ClamOutput {
  Tensor logits;  // [1, classes]
  Tensor scores;  // [tiles, branches], before the softmax
  Tensor hidden;  // [tiles, hidden]
};

// What a model says of one bag. The per-tile arrays are [tiles, classes]; a single branch serves every class.
struct BagScores {
  std::vector<double> logits, probabilities;
  std::vector<float> attention;         // Raw scores.
  std::vector<float> evidence;          // Each tile's share of each logit. With the bias, they sum to it.
  std::vector<float> tile_probability;  // From each class's instance head, which means nothing unless it was trained.
};

// Clustering-constrained attention MIL (Lu et al. 2021).
class Clam {
 public:
  Clam(const Device& device, const ClamConfig& config, uint64_t seed, Parameters::Source source = {});
  static Clam load(const Device& device, const StateDict& stored, const std::string& prefix = {});

  // Features are [tiles, inputs], in the storage type.
  ClamOutput forward(const Tensor& features, Noise& noise) const;
  // The logits [rows, 2] of one class's instance head.
  Tensor tile_logits(const Tensor& hidden, int64_t head) const;
  int64_t branch_of(int64_t label) const { return config_.multi_branch ? label : 0; }

  BagScores score(const Tensor& features) const;

  const ClamConfig& config() const { return config_; }
  const Parameters& parameters() const { return parameters_; }

 private:
  Tensor classify(const Tensor& pooled) const;

  ClamConfig config_;
  Parameters parameters_;
  Linear embed_, gates_, score_, classify_, instance_;
};

}  // namespace milgrad
