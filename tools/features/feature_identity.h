#pragma once

#include <map>
#include <optional>
#include <string>

namespace milgrad {

bool is_resnet(const std::string& encoder);

// What makes features comparable. Empty text and 0 stand for unknown.
struct FeatureIdentity {
  std::string encoder;
  std::string weights_hash;  // fingerprint() of the encoder's weights.
  double mpp = 0;            // The tiles' actual microns per pixel.
  int tile_size = 0;         // In the tiles' own pixels.

  int input_size = 0;  // The side that a ResNet's tiles are resized to. A transformer's weights fix its own.

  bool operator==(const FeatureIdentity&) const = default;

  // Fills in an input size that is not recorded, where it follows from who made the features.
  void infer_input_size();

  std::map<std::string, std::string> to_metadata() const;
  static FeatureIdentity from_metadata(const std::map<std::string, std::string>& metadata, const std::string& source);
};

// Fails, saying what differs, unless the features of `source` can stand in for those `expected`; scales match within
// 10 %. Where either side doesn't say, returns a line on what could not be checked. It doesn't name `source`, so that a
// cohort's equal lines can be shown once.
std::optional<std::string> check_identity(const FeatureIdentity& expected, const FeatureIdentity& found,
                                          const std::string& source);

}  // namespace milgrad
