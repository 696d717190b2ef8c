#pragma once

#include <array>

#include "milgrad/weights/state_dict.h"

namespace milgrad {

class Checkpoint;

// What a vision transformer's tensors don't tell.
struct VitSettings {
  int heads = 0;
  float epsilon = 1e-6F;
  int resize = 224, crop = 224;              // A tile is resized to the first, and the second is cut from its centre.
  bool bicubic = true;                       // Or bilinear.
  std::array<float, 3> mean{}, deviation{};  // Of values from 0 to 1.
  bool smooth_positions = true;              // Whether positions are resampled with antialiasing.
  bool patch_mean = false;                   // Whether the mean of the patches follows the class token in the output.

  // They are kept as tensors beside the weights, so that a fingerprint covers them and a converted file is complete.
  void store(StateDict& state) const;
  static VitSettings of(const StateDict& state);
};

bool is_vit(const StateDict& state);

// Brings Hugging Face's and DINOv2's names to timm's, and leaves out classifiers. Other weights pass through.
StateDict timm_vit_names(StateDict state);

enum class VitConfigs {
  kRequired,
  kOptional,  // For an encoder whose conventions say how tiles are prepared. The caller must then apply them.
};

// Adds the settings that a model's own config.json and preprocessor_config.json give, unless it has them.
void add_vit_settings(StateDict& state, const Checkpoint& checkpoint, VitConfigs configs);

}  // namespace milgrad
