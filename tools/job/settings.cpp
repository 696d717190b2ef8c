#include "milgrad/tools/job/settings.h"

#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

std::string settings_to_json(const Settings& settings) {
  return nlohmann::json(settings).dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) + "\n";
}

Settings settings_from_json(const std::string& text, const std::string& source) {
  try {
    return nlohmann::json::parse(text).get<Settings>();
  } catch (const nlohmann::json::exception&) {
    fail("{}: its settings are damaged, or were not written by milgrad", source);
  }
}

Settings read_settings(const std::filesystem::path& path) {
  constexpr int kMostBytes = 16 << 20;
  return settings_from_json(read_whole(path, kMostBytes), path);
}

std::string setting(const Settings& settings, const std::string& name) {
  return settings.contains(name) ? settings.at(name) : "";
}

double number_setting(const Settings& settings, const std::string& name, double otherwise, const std::string& source) {
  const std::string text = setting(settings, name);
  const std::optional<double> number = text.empty() ? otherwise : parse_decimal(text);
  require(number.has_value(), "{}: its {} is '{}', not a number", source, name, text);
  return *number;
}

std::string settings_differences(const Settings& found, const Settings& wanted) {
  const auto shown = [](const std::string& value) { return value.empty() ? "none" : value; };
  std::vector<std::string> differences;
  for (const auto& [name, value] : wanted) {
    const std::string other = setting(found, name);
    if (other != value) differences.push_back(fmt::format("{} {} instead of {}", name, shown(other), shown(value)));
  }
  constexpr size_t kMostListed = 4;
  return differences.empty() ? "" : listed(differences, kMostListed);
}

std::string digest(std::string_view text) {
  constexpr size_t kHexDigits = 16;
  StateDict holder;
  holder.tensors[""] = {StoredType::kU8, {std::ssize(text)}, std::as_bytes(std::span(text))};
  return fingerprint(holder).substr(0, kHexDigits);
}

}  // namespace milgrad
