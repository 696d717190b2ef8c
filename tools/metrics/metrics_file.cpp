#include "milgrad/tools/metrics/metrics_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

MetricsFile::MetricsFile(const std::filesystem::path& path) : MetricsFile(read_whole(path, 256 << 20), path) {}

MetricsFile::MetricsFile(const std::string& json, const std::string& source) {
  const nlohmann::json metrics = nlohmann::json::parse(json, nullptr, false);
  require(metrics.is_object(), "{}: damaged", source);
  test_is_unseen_ = metrics.value("test_is_unseen", true);
  positive_ = metrics.value("positive", "");
  const nlohmann::json flat = metrics.flatten();
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) numbers_[pointer] = value.get<double>();
  }
}

double MetricsFile::number(const std::string& pointer) const {
  return numbers_.contains(pointer) ? numbers_.at(pointer) : NAN;
}

std::string MetricsFile::summary() const {
  std::string text;
  if (!positive_.empty())
    text = fmt::format("positive class: {}, at a threshold of {:.3f}\n", positive_, number("/threshold"));
  for (const std::string set : {"validation", "test"}) {
    const double slides = number("/" + set + "/slides");
    if (std::isnan(slides)) continue;
    std::string caveat = test_is_unseen_ ? "" : ", which could not be checked against the model's training slides";
    if (set == "validation") caveat = ", which chose the epoch and threshold";
    if (set == "validation" && std::abs(number("/fold_threshold") - number("/threshold")) > 0)
      caveat = fmt::format(", which chose the epoch and the folds' own threshold of {:.3f}", number("/fold_threshold"));
    text += fmt::format("{} ({} slides{})\n", set, slides, caveat);
    for (const FigureName& figure : kFigureNames) {
      const char* name = figure.key;
      const auto part = [&](const char* field) { return number(fmt::format("/{}/{}/{}", set, name, field)); };
      if (std::isnan(part("value"))) continue;
      text += fmt::format("  {:<17}{:.3f}", name, part("value"));
      if (!std::isnan(part("low"))) text += fmt::format("  95 % interval {:.3f} to {:.3f}", part("low"), part("high"));
      if (!std::isnan(part("deviation")))
        text += fmt::format("  ± {:.3f} over {} slides", part("deviation"), part("slides"));
      text += "\n";
    }
  }
  return text;
}

}  // namespace milgrad
