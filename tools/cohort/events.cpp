#include "milgrad/tools/cohort/events.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// Words that say it whatever the column's name.
std::optional<bool> outcome_named(const std::string& code) {
  static const std::set<std::string> events = {"dead",     "deceased",    "died",       "death",
                                               "event",    "progression", "progressed", "relapse",
                                               "relapsed", "recurrence",  "recurred",   "recurred/progressed"};
  static const std::set<std::string> censored = {"alive", "living", "censored", "censor", "noevent", "diseasefree"};
  const std::string word = code.substr(code.find(':') + 1);  // cBioPortal writes 1:DECEASED.
  if (events.contains(word)) return true;
  if (censored.contains(word)) return false;
  return std::nullopt;
}

std::optional<bool> yes_or_no(const std::string& code) {
  static const std::set<std::string> yes = {"1", "true", "t", "yes", "y"};
  static const std::set<std::string> no = {"0", "false", "f", "no", "n"};
  if (yes.contains(code)) return true;
  if (no.contains(code)) return false;
  return std::nullopt;
}

// Under such a name, some tables have 1 for the event and others for its absence.
bool may_ask_the_opposite(const std::string& column) {
  const std::string name = column_key(column);
  const auto holds = [&](const char* word) { return name.find(word) != std::string::npos; };
  const bool names_the_event = holds("event") || holds("status") || holds("dead") || holds("death");
  const auto absences = {"cens",     "zens",     "cnsr",      "alive", "living",
                         "survived", "survivor", "remission", "lost",  "without"};
  const bool names_its_absence = std::ranges::any_of(absences, holds) || name.starts_with("no") || name == "ned";
  return names_its_absence || name.ends_with("free") || (holds("surviv") && !names_the_event);
}

bool is_unknown_outcome(const std::string& code) { return code == "unknown" || code == "notreported"; }

}  // namespace

EventCoding::EventCoding(const LabelOptions& options, const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) {
    if (!is_unknown_outcome(folded(cell))) codes_.try_emplace(folded(cell), Code{cell});
  }
  if (options.event_values.empty()) {
    infer(options);
  } else {
    use_given(options);
  }
}

void EventCoding::use_given(const LabelOptions& options) {
  const std::string all = listed(typed_codes(/*event=*/false));
  for (const std::string& given : options.event_values) {
    const auto found = codes_.find(folded(given));
    if (found == codes_.end()) {
      fail<UsageError>("{}: --event-value {} is not in the column '{}', which holds: {}", options.table.string(), given,
                       options.event_column, all);
    }
    found->second.event = true;
  }
}

void EventCoding::infer(const LabelOptions& options) {
  const std::string all = listed(typed_codes(/*event=*/false));
  for (auto& [key, code] : codes_) {
    std::optional<bool> event = outcome_named(key);
    if (!event && !may_ask_the_opposite(options.event_column)) event = yes_or_no(key);
    if (!event) {
      fail<UsageError>(
          "{}: the column '{}' is ambiguous: which of {} means that the event happened? Say it with --event-value",
          options.table.string(), options.event_column, all);
    }
    code.event = *event;
  }
}

std::optional<bool> EventCoding::meaning(const std::string& cell) const {
  const auto found = codes_.find(folded(cell));
  if (found == codes_.end()) return std::nullopt;
  return found->second.event;
}

std::vector<std::string> EventCoding::typed_codes(bool event) const {
  std::vector<std::string> typed;
  for (const auto& [key, code] : codes_) {
    if (code.event == event) typed.push_back(code.typed);
  }
  return typed;
}

std::string EventCoding::description() const {
  const auto named = [&](bool event) { return typed_codes(event).empty() ? "no cell" : listed(typed_codes(event)); };
  return fmt::format("{} means the event, and {} means censored", named(true), named(false));
}

}  // namespace milgrad
