#pragma once

#include "milgrad/models/heads/head.h"
#include "milgrad/models/scores.h"
#include "milgrad/models/targets/target.h"

namespace milgrad {

// A head with its weights.
class Network {
 public:
  // Fails if no head is registered as `config.name`.
  Network(const Device& device, HeadConfig config, uint64_t seed, Parameters::Source source = {});

  // These check the shapes of what the head gives.
  HeadOutput forward(const Tensor& features, const Segments& bags, Noise& noise) const;
  HeadOutput forward(const Tensor& one_bag, Noise& noise) const;
  Scores score(const Tensor& one_bag, const Target& target, const OutputScale& scale = {}) const;

  // The logits of a fixed, made-up bag. They tell whether a head's code still does what it did in training.
  std::vector<double> probe() const;

  const HeadConfig& config() const { return config_; }
  const Parameters& parameters() const { return parameters_; }
  const Head& head() const { return *head_; }

 private:
  // These leave the logits in `predictions`.
  Scores score_whole(const Tensor& features) const;
  Scores score_in_parts(const Tensor& features, int64_t part_tiles) const;
  std::vector<float> map_values(const Tensor& map, int64_t tiles, const char* name) const;

  HeadConfig config_;
  Parameters parameters_;
  std::shared_ptr<const Head> head_;
};

}  // namespace milgrad
