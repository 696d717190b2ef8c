#pragma once

#include "milgrad/tools/inference/model_file.h"

// Files that hold CLAM's network and no config.
namespace milgrad {

// A checkpoint of CLAM's own code, or one fold of a run. Its classes are named class_0, class_1...
Model from_clam_checkpoint(const StateDict& checkpoint);

// For a model of milgrad 0.1.0, whose only head was CLAM.
HeadConfig config_from_shapes(const Model& model);

}  // namespace milgrad
