#include "milgrad/tools/cohort/classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/columns.h"
#include "milgrad/tools/cohort/label_rows.h"
#include "milgrad/tools/cohort/spellings.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

bool is_known_pair(const std::string& negative, const std::string& positive) {
  static const std::set<std::string> pairs = {
      "0/1",     "false/true",     "no/yes",        "negative/positive", "neg/pos",
      "-/+",     "normal/tumor",   "normal/tumour", "benign/malignant",  "normal_tissue/tumor_tissue",
      "mss/msi", "mss/msi-h",      "mss/msih",      "mss/msimut",        "nonmsih/msih",
      "wt/mut",  "nodriver/driver"};
  return pairs.contains(fmt::format("{}/{}", folded(negative), folded(positive)));
}

size_t class_index(const std::vector<std::string>& classes, const std::string& name) {
  return std::ranges::find(classes, folded(name), folded) - classes.begin();
}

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
  constexpr int kMostNotes = 10;
  if (sizes.size() <= 2 || std::ranges::count(sizes, 1) > kMostNotes) return;
  for (const LabelledSlide& slide : cohort.slides) {
    if (sizes[slide.label] > 1) continue;
    cohort.notes.push_back(fmt::format("only {} has the label '{}'; is it mistyped?", slide.input.id,
                                       listed({cohort.classes[slide.label]})));
  }
}

// A few may be words such as "unknown" or ">89".
bool are_numbers(const std::vector<std::string>& classes) {
  constexpr double kLeastShare = 0.8;
  const auto is_number = [](const std::string& name) { return parse_decimal(name).has_value(); };
  return static_cast<double>(std::ranges::count_if(classes, is_number)) >=
         kLeastShare * static_cast<double>(classes.size());
}

[[noreturn]] void refuse_numbers(const std::string& source, const std::vector<std::string>& classes) {
  fail<UsageError>(
      "{}: the labels are numbers, such as {} and {}, and not classes. To predict a number, name its column with "
      "--value-column",
      source, listed({classes.front()}), listed({classes.back()}));
}

class ClassReader : public LabelReader {
 public:
  ClassReader(const LabelOptions& options, const LabelRows& rows)
      : source_(options.table), class_of_(options.classes), minus_is_label_(has_plus_labels(rows)) {}

  std::string read(const RowFacts& row, LabelledSlide& slide, Cohort& cohort) override {
    constexpr size_t kMaxClasses = 1000;
    const std::string& cell = row.label;
    const bool labelled = !stands_for_blank(cell) || class_of_.names(cell) || (minus_is_label_ && folded(cell) == "-");
    if (!labelled) return "with a blank label";
    const std::string name = spellings_(class_of_(cell));
    if (name.empty()) return "whose label is mapped to no class";
    slide.label = static_cast<int>(std::ranges::find(cohort.classes, name) - cohort.classes.begin());
    if (slide.label == std::ssize(cohort.classes)) cohort.classes.push_back(name);
    if (cohort.classes.size() > kMaxClasses && are_numbers(cohort.classes)) refuse_numbers(source_, cohort.classes);
    require(cohort.classes.size() <= kMaxClasses, "{}: over the limit of {} classes", source_, kMaxClasses);
    return "";
  }

  const ClassMapping& mapping() const { return class_of_; }

 private:
  std::string source_;
  ClassMapping class_of_;
  bool minus_is_label_;
  Spellings spellings_;
};

}  // namespace

Cohort read_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs) {
  const LabelRows rows = match_label_rows(options, inputs);
  ClassReader reader(options, rows);
  Cohort cohort = gather_cohort(options, inputs, rows, reader);
  reader.mapping().add_notes(cohort.notes);
  note_stray_classes(cohort);
  std::vector<std::string> sorted = cohort.classes;
  std::ranges::sort(sorted, {}, folded);
  use_classes(cohort, sorted);
  return cohort;
}

std::vector<std::string> positive_last(std::vector<std::string> classes, const std::string& positive) {
  require(classes.size() >= 2, "training needs two classes or more, and the labels give only: {}", listed(classes));
  if (!positive.empty() && (classes.size() > 2 || class_index(classes, positive) == classes.size())) {
    fail<UsageError>("--positive {} must name one of two classes, and the classes are: {}", positive, listed(classes));
  }
  if (classes.size() > 2) return classes;
  const bool positive_is_first =
      positive.empty() ? is_known_pair(classes[1], classes[0]) : class_index(classes, positive) == 0;
  if (positive_is_first) std::swap(classes[0], classes[1]);
  if (positive.empty() && !is_known_pair(classes[0], classes[1])) {
    fail<UsageError>("which of '{}' and '{}' is the positive class? Say it with --positive", classes[0], classes[1]);
  }
  return classes;
}

void refuse_numbers_as_classes(const Cohort& cohort, int folds, const std::string& source) {
  constexpr size_t kMostGrades = 10;
  if (cohort.classes.size() <= 2 || !are_numbers(cohort.classes)) return;
  const auto is_whole = [](const std::string& name) { return std::fmod(parse_decimal(name).value_or(0), 1) == 0; };
  if (cohort.classes.size() <= kMostGrades && std::ranges::all_of(cohort.classes, is_whole)) return;
  std::vector<std::set<std::string>> patients(cohort.classes.size());
  for (const LabelledSlide& slide : cohort.slides) patients[slide.label].insert(slide.patient);
  const auto is_rare = [&](const std::set<std::string>& members) { return std::ssize(members) < std::max(folds, 2); };
  if (std::ranges::any_of(patients, is_rare)) refuse_numbers(source, cohort.classes);
}

void use_classes(Cohort& cohort, const std::vector<std::string>& classes) {
  std::vector<int> renumbered;
  for (const std::string& name : cohort.classes) {
    renumbered.push_back(static_cast<int>(class_index(classes, name)));
    require(renumbered.back() < std::ssize(classes),
            "the label '{}' is not one of the classes: {}. See --label-column and --map", name, listed(classes));
  }
  for (LabelledSlide& slide : cohort.slides) slide.label = renumbered[slide.label];
  cohort.classes = classes;
}

}  // namespace milgrad
