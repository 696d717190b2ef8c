#include <algorithm>
#include <cmath>

#include "milgrad/engine/random.h"
#include "milgrad/models/ranking.h"
#include "milgrad/tools/cohort/sites.h"
#include "milgrad/tools/cohort/splits.h"

namespace milgrad {
namespace {

// A shortcut is reported when it is both this strong and unlikely by chance (p < 0.01).
constexpr double kShortcutAuc = 0.65;
constexpr double kUnlikelyDeviations = 2.576;  // A normal value lies further from its mean one time in 100.

// One entry for each patient and label, so that a patient's slides don't count as independent evidence.
struct AuditedPatients {
  std::vector<int> labels;
  std::vector<int> sites;
  std::vector<double> mean_tiles;
  size_t site_count = 0;
};

AuditedPatients audited_patients(const Cohort& cohort, std::span<const int64_t> tiles) {
  std::map<std::pair<std::string, int>, std::vector<size_t>> slides_of;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const LabelledSlide& slide = cohort.slides[i];
    if (slide.subset != Subset::kTest) slides_of[{slide.patient, slide.label}].push_back(i);
  }
  AuditedPatients patients;
  std::map<std::string, int> site_numbers;
  for (const auto& [key, slides] : slides_of) {
    double sum = 0;
    for (const size_t i : slides) sum += tiles.empty() ? 0 : static_cast<double>(tiles[i]);
    patients.labels.push_back(key.second);
    patients.sites.push_back(
        site_numbers.try_emplace(cohort.slides[slides[0]].site, site_numbers.size()).first->second);
    patients.mean_tiles.push_back(sum / static_cast<double>(slides.size()));
  }
  patients.site_count = site_numbers.size();
  return patients;
}

// The AUC of scoring each patient by the share of their site that is in the class.
double site_auc(const AuditedPatients& patients, const std::vector<int>& labels, int positive) {
  std::vector<int> counts(2 * patients.site_count);  // Each site's negatives, then its positives.
  for (size_t i = 0; i < labels.size(); ++i) ++counts[2 * patients.sites[i] + (labels[i] == positive)];
  std::vector<double> shares(counts.size());
  std::vector<int> sides(counts.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    const size_t site = i / 2;
    const int negatives = counts[2 * site], positives = counts[2 * site + 1];
    shares[i] = 1.0 * positives / (negatives + positives);
    sides[i] = static_cast<int>(i % 2);
  }
  return Ranking(shares, sides).auc(counts);
}

// Small sites give a high AUC by chance alone, so it is compared with that of shuffled labels.
bool beats_shuffled_labels(const AuditedPatients& patients, int positive, double auc) {
  // With fewer than 9 of 999 shuffles as high, p = (as_high + 1) / 1000 is under 0.01.
  constexpr int kShuffles = 999, kTooManyAsHigh = 9;
  std::vector<int> shuffled = patients.labels;
  Random random(0);
  int as_high = 0;
  for (int trial = 0; trial < kShuffles && as_high < kTooManyAsHigh; ++trial) {
    random.shuffle(shuffled);
    if (site_auc(patients, shuffled, positive) >= auc) ++as_high;
  }
  return as_high < kTooManyAsHigh;
}

const char* advice_on_sites(const Cohort& cohort, KeepTogether unit) {
  if (unit == KeepTogether::kSites) return "the folds keep sites together, so their figures don't gain from that";
  if (each_site_has_one_class(cohort)) return "keep sites together in the folds with --site-folds and --site-map";
  return "keep sites together in the folds with --site-folds";
}

}  // namespace

std::vector<std::string> audit_shortcuts(const Cohort& cohort, std::span<const int64_t> tiles, KeepTogether unit) {
  require(tiles.empty() || tiles.size() == cohort.slides.size(), "{} bag sizes for {} slides", tiles.size(),
          cohort.slides.size());
  const AuditedPatients patients = audited_patients(cohort, tiles);
  std::vector<std::string> warnings;
  for (int c = cohort.classes.size() == 2 ? 1 : 0; c < std::ssize(cohort.classes); ++c) {
    const auto all = static_cast<double>(patients.labels.size());
    const auto positives = static_cast<double>(std::ranges::count(patients.labels, c));
    const double by_size = Ranking(patients.mean_tiles, patients.labels, c).auc();
    const double strength = std::max(by_size, 1 - by_size);
    const double chance_deviation = std::sqrt((all + 1) / (12 * positives * (all - positives)));  // Mann and Whitney's.
    if (strength >= kShortcutAuc && strength - 0.5 > kUnlikelyDeviations * chance_deviation) {
      warnings.push_back(
          fmt::format("bag size alone predicts '{}' (AUC {:.2f}; its slides have {} tiles), so a model may learn that "
                      "instead of the tissue",
                      cohort.classes[c], strength, by_size > 0.5 ? "more" : "fewer"));
    }
    const double by_site = site_auc(patients, patients.labels, c);
    if (by_site >= kShortcutAuc && beats_shuffled_labels(patients, c, by_site)) {
      warnings.push_back(
          fmt::format("site alone predicts '{}' (AUC {:.2f}), so a model may learn the stain or scanner; {}",
                      cohort.classes[c], by_site, advice_on_sites(cohort, unit)));
    }
  }
  return warnings;
}

}  // namespace milgrad
