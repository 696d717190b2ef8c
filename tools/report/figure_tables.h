#pragma once

#include "milgrad/tools/metrics/metrics_file.h"
#include "milgrad/tools/metrics/results.h"
#include "milgrad/tools/report/html.h"

// The figures of a metrics.json, as parts of a page. `set` is a pointer such as "/patients/test".
namespace milgrad {

Html figure_cards(const MetricsFile& metrics, const std::string& set);
// These are empty if the set has no figures by class, or fewer than two folds.
Html class_table(const MetricsFile& metrics, const std::string& set, const std::vector<std::string>& classes);
Html fold_table(const MetricsFile& metrics, const std::string& set, const std::vector<FoldResults>& folds);

}  // namespace milgrad
