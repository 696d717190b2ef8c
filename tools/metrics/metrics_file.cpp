#include "milgrad/tools/metrics/metrics_file.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

const char* figure_title(const std::string& key) {
  const auto* found = std::ranges::find(kFigureNames, key, &FigureName::key);
  require(found != kFigureNames.end(), "there is no figure named {}", key);
  return found->title;
}

std::string figure_text(double value) {
  const bool is_plain = value == 0 || (std::abs(value) >= 0.001 && std::abs(value) < 1e5);
  return is_plain ? fmt::format("{:.3f}", value) : fmt::format("{:.3g}", value);
}

MetricsFile::MetricsFile(const std::filesystem::path& path) : MetricsFile(read_whole(path, 256 << 20), path) {}

MetricsFile::MetricsFile(const std::string& json, const std::string& source) {
  const nlohmann::json metrics = nlohmann::json::parse(json, nullptr, false);
  require(metrics.is_object(), "{}: damaged", source);
  test_is_unseen_ = metrics.value("test_is_unseen", true);
  positive_ = metrics.value("positive", "");
  leads_by_patient_ = metrics.value("leads_by_patient", false);
  if (!metrics.contains("patients")) {
    validation_caveat_ = ", which chose the epoch and threshold";  // As milgrad 0.1.0 had it.
  } else if (metrics.value("validation_chose_epoch", true)) {
    validation_caveat_ = ", which chose the epoch; --nested avoids that";
  }
  const nlohmann::json flat = metrics.flatten();
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) numbers_[pointer] = value.get<double>();
    if (pointer.starts_with("/notes/") && value.is_string() && value.get<std::string>().starts_with("warning"))
      warnings_.push_back(value);
  }
}

double MetricsFile::number(const std::string& pointer) const {
  return numbers_.contains(pointer) ? numbers_.at(pointer) : NAN;
}

std::string MetricsFile::figure_line(const std::string& set_pointer, const char* key) const {
  const auto part = [&](const char* field) { return number(fmt::format("{}/{}/{}", set_pointer, key, field)); };
  if (std::isnan(part("value"))) return "";
  std::string line = fmt::format("  {:<19}{}", key, figure_text(part("value")));
  if (!std::isnan(part("low")))
    line += fmt::format("  95 % interval {} to {}", figure_text(part("low")), figure_text(part("high")));
  if (!std::isnan(part("deviation")))
    line += fmt::format("  ± {:.3f} over {} slides", part("deviation"), part("slides"));
  if (!std::isnan(part("fold_deviation")))
    line += fmt::format("  folds {} ± {}", figure_text(part("fold_mean")), figure_text(part("fold_deviation")));
  return line + "\n";
}

std::string MetricsFile::set_summary(const std::string& set) const {
  const double slides = number("/" + set + "/slides");
  if (std::isnan(slides)) return "";
  std::string caveat = test_is_unseen_ ? "" : ", which could not be checked against the model's training slides";
  if (set == "validation") caveat = validation_caveat_;
  const std::string size = leads_by_patient_ ? fmt::format("{} patients", number(leading(set) + "/patients"))
                                             : fmt::format("{} slides", slides);
  std::string text = fmt::format("{} ({}{})\n", set, size, caveat);
  for (const FigureName& figure : kFigureNames) {
    const std::string line = figure_line(leading(set), figure.key);
    text += line.empty() ? figure_line("/" + set, figure.key) : line;  // Localisation is by slide alone.
  }
  if (const double p_value = number(leading(set) + "/log_rank/p_value"); !std::isnan(p_value))
    text += fmt::format("  {:<19}p = {:.2g}, between high and low risk\n", "log_rank", p_value);
  return text;
}

std::string MetricsFile::summary() const {
  std::string text;
  if (!positive_.empty())
    text = fmt::format("positive class: {}, at a threshold of {:.3f}\n", positive_, number("/threshold"));
  return text + set_summary("validation") + set_summary("test");
}

}  // namespace milgrad
