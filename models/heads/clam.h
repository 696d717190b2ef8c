#pragma once

#include "milgrad/models/heads/head.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Clustering-constrained attention MIL (Lu et al. 2021). Its options:
//   multi-branch     1 for an attention branch and a classifier for each output
//   hidden-units     512 by default
//   attention-units  256 by default, or 384 with the option `big`
class Clam : public Head {
 public:
  static constexpr const char* kName = "clam";

  Clam(Parameters& parameters, const HeadConfig& config);
  // From the shapes of the tensors under `prefix`, for a file that stores no config.
  static HeadConfig config_of(const StateDict& stored, const std::string& prefix = {});

  HeadOutput forward(const Tensor& features, const Segments& bags, Noise& noise) const override;
  TileMaps maps(const HeadOutput& output) const override;
  bool pools_linearly() const override { return true; }

  // The logits [rows, 2] of one class's instance head.
  Tensor tile_logits(const Tensor& hidden, int64_t head) const;
  int64_t branch_of(int64_t label) const { return multi_branch_ ? label : 0; }

 private:
  Tensor classify(const Tensor& pooled, int64_t bags) const;

  HeadConfig config_;
  bool multi_branch_;
  Linear embed_, gates_, score_, classify_, instance_;
};

}  // namespace milgrad
