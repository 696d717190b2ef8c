#pragma once

#include <string>

#include "milgrad/weights/state_dict.h"
#include "milgrad/weights/vit_files.h"

// The table of the encoders that milgrad knows by name. Each function takes any spelling: a short name, TRIDENT's or
// STAMP's, a hub name in any of its forms, or a path in a cache of the hub.
namespace milgrad {

bool is_known_encoder(const std::string& spelling);

// The short name, so that features made under any spelling are known to be the same. An encoder that has none keeps
// its spelling, and a hub name takes the form owner/model[:file]. It never fails, and reads no file.
std::string encoder_name(const std::string& spelling);

// Where an encoder's weights are. Fails if the spelling is neither known nor a hub name.
std::string default_encoder_weights(const std::string& spelling);

// Whether the encoder can do without config files.
VitConfigs encoder_configs(const std::string& spelling);

// Fails if these are a vision transformer's weights and the encoder is a ResNet, or the other way round.
void require_encoder_kind(const std::string& spelling, const StateDict& weights);

// Checks the kind, and adds what a pathology encoder's authors prescribe and its config files don't say.
void apply_encoder_conventions(const std::string& spelling, StateDict& weights);

}  // namespace milgrad
