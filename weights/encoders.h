#pragma once

#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Where an encoder's weights are, from its short name or hub name. Fails if it is neither.
std::string default_encoder_weights(const std::string& encoder);

// The short name if a hub name has one, so that features made under either are known to be the same.
std::string encoder_name(const std::string& encoder);

// Adds what a pathology encoder's authors prescribe and its config files don't say.
void apply_encoder_conventions(const std::string& encoder, StateDict& weights);

}  // namespace milgrad
