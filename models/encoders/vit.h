#pragma once

#include "milgrad/engine/layers.h"
#include "milgrad/engine/transformer_ops.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {

// A pre-norm vision transformer, for inference. Its tensors, under timm's names, tell its sizes and which of
// LayerScale, registers and SwiGLU it has.
class Vit {
 public:
  Vit(const Device& device, const StateDict& weights);

  // An untrained one with GELU, patches of 16 and heads of 64, for tests and benchmarks.
  static StateDict seeded_weights(int64_t width, int depth, uint64_t seed);

  const VitSettings& settings() const { return settings_; }
  int64_t width() const { return prefix_.dim(1) * (settings_.patch_mean ? 2 : 1); }

  // From uint8 [tiles, crop, crop, 3] to [tiles, width].
  Tensor forward(const Tensor& rgb) const;

 private:
  struct Norm {
    Tensor gain, bias;
  };
  struct Block {
    Norm attention_norm, mlp_norm;
    Linear qkv, project, expand, contract;  // LayerScale is folded into `project` and `contract`.
  };
  class Loader;

  Tensor embed(const Tensor& rgb) const;

  VitSettings settings_;
  Tensor patch_filter_, patch_bias_, positions_;
  Tensor prefix_;  // The class token and the registers, with their positions.
  std::vector<Block> blocks_;
  Norm final_norm_;
};

}  // namespace milgrad
