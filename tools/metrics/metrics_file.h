#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>

namespace milgrad {

struct FigureName {
  const char *key, *title;
};

// The figures that summaries and reports show, where a file has them, and their order.
inline constexpr std::array<FigureName, 9> kFigureNames{{{"auc", "AUC"},
                                                         {"auprc", "AUPRC"},
                                                         {"f1", "F1"},
                                                         {"sensitivity", "Sensitivity"},
                                                         {"specificity", "Specificity"},
                                                         {"accuracy", "Accuracy"},
                                                         {"dice", "Dice"},
                                                         {"tile_specificity", "Tile specificity"},
                                                         {"froc", "FROC"}}};

// A metrics.json read back.
class MetricsFile {
 public:
  explicit MetricsFile(const std::filesystem::path& path);
  MetricsFile(const std::string& json, const std::string& source);

  // The number at a JSON pointer such as "/folds/0/test/auc/value". NaN if there is none.
  double number(const std::string& pointer) const;
  // The headline figures, as lines for a terminal.
  std::string summary() const;

 private:
  std::map<std::string, double> numbers_;
  std::string positive_;
  bool test_is_unseen_ = true;
};

}  // namespace milgrad
