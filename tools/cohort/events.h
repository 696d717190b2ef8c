#pragma once

#include <optional>

#include "milgrad/tools/cohort/cohort.h"

namespace milgrad {

// Which cells of an event column mean that the event happened, and which that the patient was censored.
class EventCoding {
 public:
  // From the column's filled cells. Throws a UsageError that names --event-value if they are ambiguous.
  EventCoding(const LabelOptions& options, const std::vector<std::string>& cells);

  // Nothing for a blank cell, or one such as "Not Reported".
  std::optional<bool> meaning(const std::string& cell) const;
  // As "Dead means the event, and Alive means censored".
  std::string description() const;

 private:
  struct Code {
    std::string typed;
    bool event = false;
  };

  std::vector<std::string> typed_codes(bool event) const;
  void use_given(const LabelOptions& options);
  void infer(const LabelOptions& options);

  std::map<std::string, Code> codes_;  // By their folded text.
};

}  // namespace milgrad
