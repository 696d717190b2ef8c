#include "milgrad/tools/cohort/feature_identity.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/text.h"

namespace milgrad {

std::map<std::string, std::string> FeatureIdentity::to_metadata() const {
  return {{"encoder", encoder},
          {"weights_hash", weights_hash},
          {"mpp", fmt::format("{}", mpp)},
          {"tile_size", fmt::format("{}", tile_size)}};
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
  const auto rounded = [](double mpp) { return std::round(mpp * 1e4) / 1e4; };
  compare("encoder", expected.encoder, found.encoder, folded(expected.encoder) == folded(found.encoder));
  compare("weights", expected.weights_hash, found.weights_hash, expected.weights_hash == found.weights_hash);
  compare("µm/px", rounded(expected.mpp), rounded(found.mpp), std::abs(found.mpp - expected.mpp) <= 0.1 * expected.mpp);
  compare("tile size", expected.tile_size, found.tile_size, expected.tile_size == found.tile_size);
  require(differences.empty(), "{}: its features were made with {}", source, listed(differences));
  if (unknown.empty()) return std::nullopt;
  return fmt::format("the features' {} could not be checked: not recorded", listed(unknown));
}

}  // namespace milgrad
