#include "milgrad/tools/cohort/cohort.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/columns.h"
#include "milgrad/tools/cohort/label_rows.h"
#include "milgrad/tools/cohort/sites.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

Subset parse_subset(const std::string& text, const std::string& id, const std::filesystem::path& source) {
  const std::optional<Subset> subset = subset_named(text);
  require(subset.has_value(), "{}: the split of {} is '{}', not train, val or test", source.string(), id, text);
  return *subset;
}

// Gives every spelling of a name the first one's text.
class Spellings {
 public:
  const std::string& operator()(const std::string& name) {
    return first_.try_emplace(folded(name), name).first->second;
  }

 private:
  std::map<std::string, std::string> first_;
};

// Applies LabelOptions::classes.
class ClassMapping {
 public:
  explicit ClassMapping(const std::map<std::string, std::string>& classes) {
    for (const auto& [label, name] : classes) rules_[folded(label)] = trimmed(name);
    for (const auto& [label, name] : classes) unused_[folded(label)] = label;
    unused_.erase("*");
  }

  bool names(const std::string& label) const { return rules_.contains(folded(label)); }

  std::string operator()(const std::string& label) {
    unused_.erase(folded(label));
    auto rule = rules_.find(folded(label));
    if (rule == rules_.end()) rule = rules_.find("*");
    return rule == rules_.end() ? label : rule->second;
  }

  void add_notes(std::vector<std::string>& notes) const {
    for (const auto& [key, label] : unused_) notes.push_back(fmt::format("no input has the mapped label '{}'", label));
  }

 private:
  std::map<std::string, std::string> rules_;
  std::map<std::string, std::string> unused_;
};

// Beside "+" or "++", a "-" is a result and not a blank.
bool has_plus_labels(const LabelRows& rows) {
  return std::ranges::any_of(rows.of_input, [](const std::optional<RowFacts>& row) {
    return row && folded(row->label).ends_with('+') &&
           folded(row->label).find_first_not_of("+123") == std::string::npos;
  });
}

// A mistyped label shows up as an extra class of one slide.
void note_stray_classes(Cohort& cohort) {
  std::vector<int> sizes(cohort.classes.size());
  for (const LabelledSlide& slide : cohort.slides) ++sizes[slide.label];
  for (const LabelledSlide& slide : cohort.slides) {
    if (sizes.size() <= 2 || sizes[slide.label] > 1) continue;
    cohort.notes.push_back(fmt::format("only {} has the label '{}'; is it mistyped?", slide.input.id,
                                       listed({cohort.classes[slide.label]})));
  }
}

}  // namespace

Cohort read_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs) {
  constexpr size_t kMaxClasses = 1000;
  const LabelRows rows = match_label_rows(options, inputs);
  Cohort cohort;
  ClassMapping class_of(options.classes);
  const bool minus_is_label = has_plus_labels(rows);
  Spellings classes;
  Spellings patients;
  Spellings sites;
  std::map<std::string, std::vector<std::string>> left_out;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputFile& input = inputs[i];
    const std::optional<RowFacts>& row = rows.of_input[i];
    const bool labelled = row && (!stands_for_blank(row->label) || class_of.names(row->label) ||
                                  (minus_is_label && folded(row->label) == "-"));
    const std::string name = labelled ? classes(class_of(row->label)) : "";
    const char* problem = !row                                   ? "in no row"
                          : !labelled                            ? "with a blank label"
                          : name.empty()                         ? "whose label is mapped to no class"
                          : rows.has_split && row->split.empty() ? "in no split"
                                                                 : nullptr;
    if (problem != nullptr) {
      left_out[problem].push_back(input.id);
      continue;
    }
    const int label = static_cast<int>(std::ranges::find(cohort.classes, name) - cohort.classes.begin());
    if (label == std::ssize(cohort.classes)) cohort.classes.push_back(name);
    require(cohort.classes.size() <= kMaxClasses, "{}: over the limit of {} classes", options.table.string(),
            kMaxClasses);
    const std::string barcode = tcga_patient(input.id);
    const std::string& patient = row->patient.empty() ? barcode : row->patient;
    cohort.slides.push_back(
        {.input = input,
         .patient = patients(patient.empty() ? input.id : patient),
         .site = sites(row->site.empty() && !barcode.empty() ? barcode.substr(5, 2) : row->site),
         .label = label,
         .subset = row->split.empty() ? Subset::kTrain : parse_subset(row->split, input.id, options.table),
         .patient_known = !patient.empty()});
  }
  for (const auto& [problem, ids] : left_out) {
    cohort.notes.push_back(
        fmt::format("{}: left out, slides {} ({}): {}", options.table.string(), problem, ids.size(), listed(ids)));
  }
  cohort.notes.insert(cohort.notes.end(), rows.notes.begin(), rows.notes.end());
  require(!cohort.slides.empty(), "no input has a label. {}", listed(cohort.notes));
  class_of.add_notes(cohort.notes);
  note_stray_classes(cohort);
  if (!options.site_map.empty()) merge_sites(cohort, options.site_map);
  std::vector<std::string> sorted = cohort.classes;
  std::ranges::sort(sorted, {}, folded);
  use_classes(cohort, sorted);
  return cohort;
}

int count_unknown_patients(const Cohort& cohort) {
  return std::ranges::count(cohort.slides, false, &LabelledSlide::patient_known);
}

}  // namespace milgrad
