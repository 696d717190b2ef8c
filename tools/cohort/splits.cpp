#include "milgrad/tools/cohort/splits.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/sites.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// Slides that go into one fold together.
struct SlideGroup {
  std::vector<size_t> slides;
  std::map<int, int> patients_of_class;
  int size = 0;  // The sum of those.
};

std::vector<SlideGroup> group_slides(const Cohort& cohort, KeepTogether unit) {
  std::map<std::string, SlideGroup> by_name;
  std::map<std::string, std::string> group_of_patient;
  std::set<std::pair<std::string, int>> counted;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const LabelledSlide& slide = cohort.slides[i];
    if (slide.subset == Subset::kTest) continue;
    const std::string& name = unit == KeepTogether::kSites ? slide.site : slide.patient;
    require(!name.empty(),
            "sites can't be kept together: {} has none. Add a 'site' column, or name it with --site-column",
            slide.input.id);
    require(group_of_patient.try_emplace(slide.patient, name).first->second == name,
            "sites can't be kept together: patient {} has slides from two", slide.patient);
    SlideGroup& group = by_name[name];
    group.slides.push_back(i);
    if (!counted.emplace(slide.patient, slide.label).second) continue;
    ++group.patients_of_class[slide.label];
    ++group.size;
  }
  std::vector<SlideGroup> groups(by_name.size());
  std::ranges::transform(by_name, groups.begin(), [](auto& named) { return std::move(named.second); });
  return groups;
}

// Deals the groups, largest first, each to the fold that has the smallest share of its classes so far. Returns each
// group's fold, or nothing if a fold ends up without some class.
std::vector<int> deal_groups(const std::vector<SlideGroup>& groups, const std::vector<double>& class_sizes, int count,
                             Random random) {
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> lot = order;
  random.shuffle(lot);
  std::ranges::sort(order, std::greater(), [&](size_t g) { return std::pair(groups[g].size, lot[g]); });
  std::vector<std::vector<int>> held(count, std::vector<int>(class_sizes.size()));
  std::vector<int> fold_sizes(count);
  std::vector<int> fold_of(groups.size());
  for (const size_t g : order) {
    const auto cost = [&](int fold) {
      int missing_classes = 0;
      double crowding = 0;
      for (const auto& [c, patients] : groups[g].patients_of_class) {
        missing_classes += held[fold][c] == 0;
        crowding += patients / class_sizes[c] * held[fold][c] / class_sizes[c];
      }
      return std::tuple(-missing_classes, crowding, fold_sizes[fold]);
    };
    int best = 0;
    for (int fold = 1; fold < count; ++fold) {
      if (cost(fold) < cost(best)) best = fold;
    }
    for (const auto& [c, patients] : groups[g].patients_of_class) held[best][c] += patients;
    fold_sizes[best] += groups[g].size;
    fold_of[g] = best;
  }
  const bool complete = std::ranges::all_of(held, [](const auto& classes) { return std::ranges::min(classes) > 0; });
  return complete ? fold_of : std::vector<int>();
}

void refuse_divided_sites(const Cohort& cohort) {
  for (const SlideGroup& site : group_slides(cohort, KeepTogether::kSites)) {
    const LabelledSlide& first = cohort.slides[site.slides[0]];
    for (const size_t i : site.slides) {
      if (cohort.slides[i].subset == first.subset) continue;
      fail<UsageError>("--site-folds: the split names its own validation slides, and puts site {} on both sides",
                       first.site);
    }
  }
}

// The parts of a split that the cohort itself gives.
constexpr int kTestPart = -1, kTrainingPart = 0, kValidationPart = 1;

// `part_of` has the part of each slide. Test slides are left out.
Fold hold_out(const Cohort& cohort, const std::vector<int>& part_of, int part, std::string name) {
  Fold fold{.name = std::move(name)};
  std::set<int> training_classes, validation_classes;
  for (size_t i = 0; i < part_of.size(); ++i) {
    if (part_of[i] == kTestPart) continue;
    if (part_of[i] == part) {
      fold.validation.push_back(i);
      validation_classes.insert(cohort.slides[i].label);
    } else {
      fold.train.push_back(i);
      training_classes.insert(cohort.slides[i].label);
    }
  }
  // A fold that the table gives may be one hospital with one class.
  const bool is_given = !cohort.slides[fold.validation.at(0)].fold.empty();
  for (int c = 0; c < std::ssize(cohort.classes); ++c) {
    require(training_classes.contains(c), "class '{}' has no training slide in fold {}", cohort.classes[c], fold.name);
    require(is_given || validation_classes.contains(c), "class '{}' has no validation slide", cohort.classes[c]);
  }
  fold.stopping = fold.validation;
  return fold;
}

// Numbers come in their own order, before other names.
std::vector<std::string> given_fold_names(const Cohort& cohort) {
  std::set<std::pair<double, std::string>> sorted;
  for (const LabelledSlide& slide : cohort.slides) {
    if (!slide.fold.empty()) sorted.emplace(parse_decimal(slide.fold).value_or(INFINITY), slide.fold);
  }
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (const auto& [number, name] : sorted) names.push_back(name);
  return names;
}

void refuse_groups_in_two_folds(const Cohort& cohort, KeepTogether unit) {
  std::vector<std::string> divided;
  for (const SlideGroup& group : group_slides(cohort, unit)) {
    const LabelledSlide& first = cohort.slides[group.slides[0]];
    const auto is_with_first = [&](size_t slide) { return cohort.slides[slide].fold == first.fold; };
    if (!std::ranges::all_of(group.slides, is_with_first))
      divided.push_back(unit == KeepTogether::kSites ? first.site : first.patient);
  }
  require(divided.empty(), "--fold-column leaks: these {} have slides in more than one fold ({}): {}",
          unit == KeepTogether::kSites ? "sites" : "patients", divided.size(), listed(divided));
}

std::vector<Fold> given_folds(const Cohort& cohort, const std::vector<std::string>& names, KeepTogether unit) {
  constexpr size_t kMostGivenFolds = 100;
  require(names.size() >= 2 && names.size() <= kMostGivenFolds, "--fold-column must name 2 to {} folds, and it has: {}",
          kMostGivenFolds, listed(names));
  if (std::ranges::count(cohort.slides, Subset::kValidation, &LabelledSlide::subset) > 0)
    fail<UsageError>("--fold-column: the split names validation slides too; give one or the other");
  refuse_groups_in_two_folds(cohort, unit);
  std::vector<int> part_of;
  part_of.reserve(cohort.slides.size());
  for (const LabelledSlide& slide : cohort.slides) {
    const auto part = static_cast<int>(std::ranges::find(names, slide.fold) - names.begin());
    part_of.push_back(slide.subset == Subset::kTest ? kTestPart : part);
  }
  std::vector<Fold> folds;
  folds.reserve(names.size());
  for (int part = 0; part < std::ssize(names); ++part) folds.push_back(hold_out(cohort, part_of, part, names[part]));
  return folds;
}

}  // namespace

void refuse_leaks(const Cohort& cohort) {
  std::map<std::string, Subset> subset_of;
  std::set<std::string> leaking;
  for (const LabelledSlide& slide : cohort.slides) {
    if (subset_of.try_emplace(slide.patient, slide.subset).first->second != slide.subset) leaking.insert(slide.patient);
  }
  require(leaking.empty(), "the split leaks: these patients have slides on more than one side ({}): {}", leaking.size(),
          listed({leaking.begin(), leaking.end()}));
}

std::vector<Fold> make_folds(const Cohort& cohort, int count, uint64_t seed, KeepTogether unit) {
  if (count < 1) fail<UsageError>("the number of folds must be 1 or more");
  refuse_leaks(cohort);
  if (const std::vector<std::string> names = given_fold_names(cohort); !names.empty())
    return given_folds(cohort, names, unit);
  std::vector<int> part_of(cohort.slides.size());
  std::ranges::transform(cohort.slides, part_of.begin(), [](const LabelledSlide& slide) {
    if (slide.subset == Subset::kTest) return kTestPart;
    return slide.subset == Subset::kValidation ? kValidationPart : kTrainingPart;
  });
  if (unit == KeepTogether::kSites && each_site_has_one_class(cohort)) {
    fail<UsageError>(
        "--site-folds: no site has slides of two classes, so the sites look like codes for a hospital and a study, as "
        "TCGA's are. "
        "One hospital would then lie in several folds. Give --site-map, a table of each site's hospital");
  }
  if (std::ranges::count(part_of, kValidationPart) > 0) {
    if (unit == KeepTogether::kSites) refuse_divided_sites(cohort);
    return {hold_out(cohort, part_of, kValidationPart, "1")};
  }

  const std::vector<SlideGroup> groups = group_slides(cohort, unit);
  std::vector<double> class_sizes(cohort.classes.size());
  std::vector<int> groups_with_class(cohort.classes.size());
  for (const SlideGroup& group : groups) {
    for (const auto& [c, patients] : group.patients_of_class) {
      class_sizes[c] += patients;
      ++groups_with_class[c];
    }
  }
  const char* units = unit == KeepTogether::kSites ? "sites" : "patients";
  const auto rarest = std::ranges::min_element(groups_with_class);
  require(rarest != groups_with_class.end(), "there are no classes to split");
  require(*rarest >= std::max(count, 2), "class '{}' has too few {} outside the test set: {}, and --folds {} needs {}",
          cohort.classes[rarest - groups_with_class.begin()], units, *rarest, count, std::max(count, 2));

  constexpr int kPartsOfSingleFold = 5, kMostDeals = 50;
  const int parts = count == 1 ? std::min(kPartsOfSingleFold, *rarest) : count;
  std::vector<int> fold_of;  // Only groups of mixed classes can make a deal fail.
  for (int deal = 0; deal < kMostDeals && fold_of.empty(); ++deal)
    fold_of = deal_groups(groups, class_sizes, parts, Random(seed).fork(deal));
  require(!fold_of.empty(), "found no way to split the {} with every class in each of {} folds; use fewer", units,
          parts);
  for (size_t g = 0; g < groups.size(); ++g) {
    for (const size_t slide : groups[g].slides) part_of[slide] = fold_of[g];
  }
  std::vector<Fold> folds(count);
  for (int fold = 0; fold < count; ++fold) folds[fold] = hold_out(cohort, part_of, fold, std::to_string(fold + 1));
  return folds;
}

void nest_folds(std::vector<Fold>& folds, const Cohort& cohort, uint64_t seed) {
  for (Fold& fold : folds) {
    Cohort inner = cohort;
    for (LabelledSlide& slide : inner.slides) {
      slide.subset = Subset::kTest;
      slide.fold.clear();
    }
    for (const size_t slide : fold.train) inner.slides[slide].subset = Subset::kTrain;
    try {
      const Fold split = make_folds(inner, /*count=*/1, seed)[0];
      fold.train = split.train;
      fold.stopping = split.validation;
    } catch (const Error&) {
      fail("--nested: fold {} has too few training patients of some class to set any aside", fold.name);
    }
  }
}

}  // namespace milgrad
