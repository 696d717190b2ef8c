#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "milgrad/tools/job/settings.h"

namespace milgrad {

// The slides and patients that a model was trained or validated on, as salted hashes. It can say whether an id is among
// them, and can't list them.
class TrainedOn {
 public:
  TrainedOn() = default;  // Nothing is known.
  explicit TrainedOn(std::string salt) : salt_(std::move(salt)), complete_(true) {}

  // An empty `patient` is not known.
  void add(const std::string& slide_id, const std::string& patient);
  bool has_slide(const std::string& slide_id) const;
  bool has_patient(const std::string& patient) const;
  bool knows_patients() const { return !patients_.empty(); }
  // If not, a slide that it doesn't have may have been trained on all the same.
  bool complete() const { return complete_; }

  Settings to_metadata() const;
  static TrainedOn from_metadata(const Settings& metadata);
  // For a model that doesn't remember: the validation slides in its run's predictions.csv, if there is one.
  static TrainedOn from_run_table(const std::filesystem::path& path, const std::string& salt);

 private:
  std::string salt_;
  bool complete_ = false;
  std::set<std::string> slides_, patients_;
};

}  // namespace milgrad
