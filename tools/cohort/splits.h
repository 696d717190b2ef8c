#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "milgrad/tools/cohort/cohort.h"

namespace milgrad {

// Indices into Cohort::slides. Test slides are in no list.
struct Fold {
  std::vector<size_t> train;
  std::vector<size_t> validation;
  std::vector<size_t> stopping = validation;  // Those that choose the epoch.
  std::string name;                           // Its number from 1, or what the table calls it.
};

enum class KeepTogether { kPatients, kSites };

// Stratified folds, with every class on both sides of each. A `count` of 1 validates on a fifth of the patients. A
// cohort that names its own validation slides gives that one fold, and one that names its folds gives those. Refuses a
// patient on two sides of the cohort's split.
std::vector<Fold> make_folds(const Cohort& cohort, int count, uint64_t seed,
                             KeepTogether unit = KeepTogether::kPatients);

// Lets a fifth of each fold's training patients choose its epoch, so that its validation slides choose nothing.
void nest_folds(std::vector<Fold>& folds, const Cohort& cohort, uint64_t seed);

// Fails, listing them, if patients have slides in more than one of train, validation and test.
void refuse_leaks(const Cohort& cohort);

// A warning for each way in which site or bag size alone predicts the label of the slides outside the test set. `tiles`
// holds each slide's bag size, or nothing if these are unknown.
std::vector<std::string> audit_shortcuts(const Cohort& cohort, std::span<const int64_t> tiles,
                                         KeepTogether unit = KeepTogether::kPatients);

}  // namespace milgrad
