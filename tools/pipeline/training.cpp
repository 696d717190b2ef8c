#include "milgrad/tools/pipeline/training.h"

#include <algorithm>
#include <numeric>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/cases.h"
#include "milgrad/tools/cohort/classes.h"

namespace milgrad {
namespace {

void check_training_options(const TrainOptions& options) {
  if (options.overwrite && !options.only_folds.empty())
    fail<UsageError>("--overwrite with --only-fold would discard the other folds; delete the folder instead");
  if (options.epochs.value_or(1) < 1) fail<UsageError>("--epochs must be 1 or more");
  if (options.patience.value_or(1) < 1) fail<UsageError>("--patience must be 1 or more");
  if (options.batch.value_or(1) < 1) fail<UsageError>("--batch must be 1 or more");
  if (!(options.rate.value_or(1) > 0)) fail<UsageError>("--rate must be positive");
  if (!(options.weight_decay.value_or(0) >= 0)) fail<UsageError>("--weight-decay must be 0 or more");
  if (!(options.dropout.value_or(0) >= 0 && options.dropout.value_or(0) < 1))
    fail<UsageError>("--dropout must be at least 0 and under 1");
  const ThresholdGoal& goal = options.decision.goal;
  if (goal.sensitivity && goal.specificity)
    fail<UsageError>("one threshold can't be set by both --sensitivity and --specificity");
  const double wanted = goal.sensitivity.value_or(goal.specificity.value_or(1));
  if (!(wanted > 0 && wanted <= 1))
    fail<UsageError>("--sensitivity and --specificity take a share over 0 and up to 1, such as 0.95");
  if (!options.labels.has_classes() && !options.positive.empty()) fail<UsageError>("--positive is for classes");
}

}  // namespace

void TrainOptions::settle(int& recipe_epochs, int& recipe_patience, math::UpdateRule& rule, double& recipe_dropout) {
  const auto agree = [](auto& given, auto& value) {
    value = given.value_or(value);
    given = value;
  };
  agree(epochs, recipe_epochs);
  agree(patience, recipe_patience);
  agree(rate, rule.rate);
  agree(weight_decay, rule.weight_decay);
  agree(dropout, recipe_dropout);
}

std::vector<Fold> plan_folds(Cohort& cohort, std::span<const int64_t> tiles, const TrainOptions& options,
                             const Monitor& monitor) {
  check_training_options(options);
  const bool has_given_folds = !options.labels.fold_column.empty();
  const int least_folds = has_given_folds ? 2 : options.folds;
  refuse_numbers_as_classes(cohort, least_folds, options.labels.table);
  if (const int unknown = count_unknown_patients(cohort); unknown > 0) {
    cohort.notes.push_back(
        fmt::format("warning: the patients of {} slides are not known, so one patient's slides may lie in two folds or "
                    "sets; give --patient-column or --slide-table",
                    unknown));
  }
  note_patients_with_different_labels(cohort);
  for (const std::string& note : cohort.notes) monitor.note(note);
  const TargetTools& target = target_tools(target_of(options.labels));
  target.settle_outputs(cohort, options.positive, least_folds);
  const bool has_goal = options.decision.goal.sensitivity || options.decision.goal.specificity;
  if (has_goal && !(options.labels.has_classes() && cohort.classes.size() == 2))
    fail<UsageError>("--sensitivity and --specificity are for two classes");
  const KeepTogether unit = options.site_folds ? KeepTogether::kSites : KeepTogether::kPatients;
  std::vector<Fold> folds = make_folds(cohort, options.folds, options.seed, unit);
  if (options.nested) nest_folds(folds, cohort, options.seed);
  for (const Fold& fold : folds) target.check_stopping_slides(cohort, fold);
  if (has_given_folds && options.folds != TrainOptions().folds && options.folds != std::ssize(folds))
    fail<UsageError>("--fold-column names {} folds, so leave --folds out", folds.size());
  for (const int fold : options.only_folds) {
    if (fold < 1 || fold > std::ssize(folds)) fail<UsageError>("--only-fold must be from 1 to {}", folds.size());
  }
  for (const std::string& shortcut : audit_shortcuts(cohort, tiles, unit))
    monitor.note(cohort.notes.emplace_back("warning: " + shortcut));

  std::vector<size_t> all(cohort.slides.size());
  std::iota(all.begin(), all.end(), 0);
  monitor.note(fmt::format("slides: {}; {} of them for testing; folds: {}", target.describe(cohort, all),
                           std::ranges::count(cohort.slides, Subset::kTest, &LabelledSlide::subset), folds.size()));
  return folds;
}

Settings training_settings(const TrainOptions& options, const Cohort& cohort, const std::vector<Fold>& folds) {
  std::string slides;
  for (const LabelledSlide& slide : cohort.slides) {
    slides += fmt::format("{}\n{}\n{}\n{} {}\n", slide.input.id, slide.patient, cohort.classes[slide.label],
                          slide.label, static_cast<int>(slide.subset));
    if (!options.labels.has_classes()) slides += fmt::format("{} {} {}\n", cohort.value_name, slide.value, slide.event);
    for (const auto& [column, number] : slide.numbers) slides += fmt::format("{} {}\n", column, number);
  }
  for (const Fold& fold : folds) {
    for (const size_t slide : fold.validation) slides += fmt::format("{} ", slide);
    slides += "\n";
  }
  const auto text = [](const auto& value) { return value ? fmt::format("{}", *value) : ""; };
  return {{"command", "train"},
          {"version", MILGRAD_VERSION},
          {"--recipe", options.recipe},
          {"--folds", std::to_string(folds.size())},
          {"--site-folds", fmt::format("{}", options.site_folds)},
          {"--seed", std::to_string(options.seed)},
          {"--epochs", text(options.epochs)},
          {"--patience", text(options.patience)},
          {"--rate", text(options.rate)},
          {"--weight-decay", text(options.weight_decay)},
          {"--dropout", text(options.dropout)},
          {"--as-published", fmt::format("{}", options.as_published)},
          {"--nested", options.nested ? "true" : ""},
          {"--sensitivity", text(options.decision.goal.sensitivity)},
          {"--specificity", text(options.decision.goal.specificity)},
          {"target", options.labels.has_classes() ? "" : target_of(options.labels)},
          {"slides and labels", digest(slides)}};
}

}  // namespace milgrad
