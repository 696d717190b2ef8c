#pragma once

#include "milgrad/tools/cohort/truth.h"
#include "milgrad/tools/metrics/metrics_file.h"

namespace milgrad {

struct EvaluateOptions {
  std::filesystem::path folder;  // As predict_to_folder() wrote it.
  LabelOptions labels;
  AnnotationOptions annotations;
};

// Writes the folder's metrics.json and report, at the model's own threshold. If the labels name a test set, only it
// is scored. Slides and patients that the model was trained on never are.
MetricsFile evaluate_folder(const EvaluateOptions& options, const Monitor& monitor);

}  // namespace milgrad
