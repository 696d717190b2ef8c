#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milgrad/weights/http.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// What a model or a feature file says about its encoder. Either part may be empty.
struct RecordedEncoder {
  std::string name;
  std::string fingerprint;
};

struct EncoderOptions {
  std::string name;                 // In any spelling. If empty, the encoder that the weights are of, or else resnet50.
  std::string weights;              // A short name, a hub name, a file or a folder. If empty, the encoder's own.
  std::optional<StateDict> packed;  // Those weights, where a model's file holds them.
  RecordedEncoder recorded;         // Of the features that the new ones must match.
  std::optional<int> input_size;    // What a ResNet's tiles are resized to. If unset, they are not.
};

struct LoadedEncoder {
  std::string name;
  std::string source;  // Where to find the weights again: a hub name or an absolute path.
  StateDict weights;
  std::string fingerprint;
  bool lacks_conventions = false;  // They were left out, since the recorded features were made without them.
};

// An encoder's weights with its conventions. Weights that are known to be a certain transformer's get its name and its
// conventions, whatever name was asked for.
//
// Features and models exist that were made without an encoder's conventions, or with another's. If that is what gives
// the recorded fingerprint, it is what this returns. Whenever the fingerprint matches, the name is the recorded one.
// If nothing matches, it returns what it would with no record, and the caller reports the difference.
LoadedEncoder load_encoder(const EncoderOptions& request, const DownloadProgress& progress = {});

// Any weights, also a MIL head's. Those of a known transformer get its conventions, and its name in their metadata, so
// that a file written from them is complete. `encoder` may be empty.
StateDict load_with_conventions(const std::string& weights, const std::string& encoder,
                                const DownloadProgress& progress = {});

// The files that hold these weights.
std::vector<std::filesystem::path> files_of_weights(const std::string& weights);

}  // namespace milgrad
