#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>

#include "milgrad/tools/metrics/resampling.h"

namespace milgrad {

struct FigureName {
  const char *key, *title;
};

// The figures that summaries and reports show, where a file has them, and their order.
inline constexpr auto kFigureNames = std::to_array<FigureName>({{"auc", "AUC"},
                                                                {"auprc", "AUPRC"},
                                                                {"f1", "F1"},
                                                                {"sensitivity", "Sensitivity"},
                                                                {"specificity", "Specificity"},
                                                                {"precision", "Precision"},
                                                                {"accuracy", "Accuracy"},
                                                                {"brier", "Brier score"},
                                                                {"calibration_error", "Calibration error"},
                                                                {"pearson", "Pearson's r"},
                                                                {"spearman", "Spearman's ρ"},
                                                                {"r2", "R²"},
                                                                {"mae", "Mean absolute error"},
                                                                {"c_index", "C-index"},
                                                                {"dice", "Dice"},
                                                                {"tile_specificity", "Tile specificity"},
                                                                {"froc", "FROC"}});

const char* figure_title(const std::string& key);
// With three decimals, unless it is too small or large for that.
std::string figure_text(double value);

// A metrics.json read back.
class MetricsFile {
 public:
  explicit MetricsFile(const std::filesystem::path& path);
  MetricsFile(const std::string& json, const std::string& source);

  // The number at a JSON pointer such as "/folds/0/test/auc/value". NaN if there is none.
  double number(const std::string& pointer) const;
  // Of a figure such as "/test/auc".
  Estimate estimate(const std::string& figure) const {
    return {number(figure + "/value"), number(figure + "/low"), number(figure + "/high")};
  }
  const std::vector<std::string>& warnings() const { return warnings_; }
  bool validation_chose_epoch() const { return !validation_caveat_.empty(); }
  // The pointer of a set, such as "test", by patient or by slide: whichever comes first.
  std::string leading(const std::string& set) const { return (leads_by_patient_ ? "/patients/" : "/") + set; }
  // The headline figures, as lines for a terminal.
  std::string summary() const;

 private:
  std::string set_summary(const std::string& set) const;
  std::string figure_line(const std::string& set_pointer, const char* key) const;

  std::map<std::string, double> numbers_;
  std::string positive_;
  bool test_is_unseen_ = true;
  bool leads_by_patient_ = false;
  std::string validation_caveat_;
  std::vector<std::string> warnings_;
};

}  // namespace milgrad
