#include "milgrad/tools/features/feature_identity.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/encoders.h"

namespace milgrad {

bool is_resnet(const std::string& encoder) { return encoder_name(encoder).starts_with("resnet"); }

void FeatureIdentity::infer_input_size() {
  constexpr int kTridentInputSize = 224;
  if (input_size > 0 || !is_resnet(encoder)) return;
  // Only milgrad records the weights. TRIDENT names the encoder alone, and always resizes.
  input_size = weights_hash.empty() ? kTridentInputSize : tile_size;
}

std::map<std::string, std::string> FeatureIdentity::to_metadata() const {
  std::map<std::string, std::string> metadata = {{"encoder", encoder},
                                                 {"weights_hash", weights_hash},
                                                 {"mpp", fmt::format("{}", mpp)},
                                                 {"tile_size", fmt::format("{}", tile_size)}};
  // Only where it doesn't follow, so that a model without it has the metadata that its earlier predictions record.
  FeatureIdentity inferred{encoder, weights_hash, mpp, tile_size};
  inferred.infer_input_size();
  if (input_size != inferred.input_size) metadata["input_size"] = std::to_string(input_size);
  return metadata;
}

FeatureIdentity FeatureIdentity::from_metadata(const std::map<std::string, std::string>& metadata,
                                               const std::string& source) {
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  const auto parse = [&](const char* key, auto& number) {
    const std::string digits = text(key);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    require(digits.empty() || (error == std::errc() && *end == 0 && std::isfinite(number) && number >= 0),
            "{}: its {} is '{}', not a size", source, key, digits);
  };
  FeatureIdentity identity{text("encoder"), text("weights_hash")};
  parse("mpp", identity.mpp);
  parse("tile_size", identity.tile_size);
  parse("input_size", identity.input_size);
  identity.infer_input_size();
  return identity;
}

std::optional<std::string> check_identity(const FeatureIdentity& expected, const FeatureIdentity& found,
                                          const std::string& source) {
  std::vector<std::string> differences;
  std::vector<std::string> unknown;
  const auto compare = [&]<class T>(const char* what, const T& wanted, const T& given, bool same) {
    if (wanted == T() || given == T()) {
      unknown.emplace_back(what);
    } else if (!same) {
      differences.push_back(fmt::format("{} {} instead of {}", what, given, wanted));
    }
  };
  constexpr double kMppTolerance = 0.1;
  const auto to_four_decimals = [](double mpp) { return std::round(mpp * 1e4) / 1e4; };
  compare("encoder", expected.encoder, found.encoder,
          folded(encoder_name(expected.encoder)) == folded(encoder_name(found.encoder)));
  compare("weights", expected.weights_hash, found.weights_hash, expected.weights_hash == found.weights_hash);
  compare("µm/px", to_four_decimals(expected.mpp), to_four_decimals(found.mpp),
          std::abs(found.mpp - expected.mpp) <= kMppTolerance * expected.mpp);
  compare("tile size", expected.tile_size, found.tile_size, expected.tile_size == found.tile_size);
  if (is_resnet(expected.encoder) || is_resnet(found.encoder))
    compare("input size", expected.input_size, found.input_size, expected.input_size == found.input_size);
  require(differences.empty(), "{}: its features were made with {}", source, listed(differences));
  if (unknown.empty()) return std::nullopt;
  return fmt::format("the features' {} could not be checked: not recorded", listed(unknown));
}

}  // namespace milgrad
