#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

bool is_known_pair(const std::string& negative, const std::string& positive) {
  static const std::set<std::string> pairs = {
      "0/1",     "false/true",   "no/yes",        "negative/positive", "neg/pos",
      "-/+",     "normal/tumor", "normal/tumour", "benign/malignant",  "normal_tissue/tumor_tissue",
      "mss/msi", "mss/msi-h",    "mss/msih",      "mss/msimut",        "nonmsih/msih",
      "wt/mut"};
  return pairs.contains(fmt::format("{}/{}", folded(negative), folded(positive)));
}

size_t class_index(const std::vector<std::string>& classes, const std::string& name) {
  return std::ranges::find(classes, folded(name), folded) - classes.begin();
}

}  // namespace

std::vector<std::string> positive_last(std::vector<std::string> classes, const std::string& positive) {
  require(classes.size() >= 2, "training needs two classes or more, and the labels give only: {}", listed(classes));
  if (!positive.empty() && (classes.size() > 2 || class_index(classes, positive) == classes.size())) {
    fail<UsageError>("--positive {} must name one of two classes, and the classes are: {}", positive, listed(classes));
  }
  if (classes.size() > 2) return classes;
  if (positive.empty() ? is_known_pair(classes[1], classes[0]) : class_index(classes, positive) == 0) {
    std::swap(classes[0], classes[1]);
  }
  if (positive.empty() && !is_known_pair(classes[0], classes[1])) {
    fail<UsageError>("which of '{}' and '{}' is the positive class? Say it with --positive", classes[0], classes[1]);
  }
  return classes;
}

void use_classes(Cohort& cohort, const std::vector<std::string>& classes) {
  std::vector<int> renumbered;
  for (const std::string& name : cohort.classes) {
    renumbered.push_back(static_cast<int>(class_index(classes, name)));
    require(renumbered.back() < std::ssize(classes), "the label '{}' is not one of the classes: {}", name,
            listed(classes));
  }
  for (LabelledSlide& slide : cohort.slides) slide.label = renumbered[slide.label];
  cohort.classes = classes;
}

}  // namespace milgrad
