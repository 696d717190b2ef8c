#pragma once

#include "milgrad/tools/cohort/cohort.h"

// Labels that are classes.
namespace milgrad {

// Gives each input its class. Classes are sorted by name.
Cohort read_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs);

// The order in which a model holds `classes`. Of two, the positive one comes second: `positive`, or if that is empty
// the one of a well-known pair. Throws UsageError if it can't tell.
std::vector<std::string> positive_last(std::vector<std::string> classes, const std::string& positive);

// Throws a UsageError that names --value-column if the classes are numbers, and too thinly spread to make the folds.
void refuse_numbers_as_classes(const Cohort& cohort, int folds, const std::string& source);

// Renumbers the labels to follow `classes`, such as a model's. Fails if the cohort has a class that is not among them.
void use_classes(Cohort& cohort, const std::vector<std::string>& classes);

}  // namespace milgrad
