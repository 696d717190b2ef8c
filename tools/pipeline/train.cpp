#include "milgrad/tools/pipeline/train.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/targets/figures.h"

namespace milgrad {
namespace {

TrainedOn training_slides(const Cohort& cohort, const FoldTrainer& trainer, const std::string& salt) {
  TrainedOn known(salt);
  for (size_t row = 0; row < cohort.slides.size(); ++row) {
    const LabelledSlide& slide = cohort.slides[row];
    if (slide.subset == Subset::kTest) continue;
    for (const std::string& id : trainer.slide_ids(row)) known.add(id, slide.patient_known ? slide.patient : "");
  }
  return known;
}

}  // namespace

std::optional<MetricsFile> train_folds(const TrainOptions& options, const Cohort& cohort, size_t fold_count,
                                       FoldTrainer& trainer, const Monitor& monitor) {
  RunFolder run(options, trainer.settings(), trainer.inputs());
  if (run.finished()) {
    monitor.note(fmt::format("{}: this run is finished; --overwrite trains it again", options.out.string()));
    return run.metrics();
  }

  // A task that was given some of the folds goes on only if it is the last to end.
  const auto network_of = [&](size_t fold) {
    return run.network(fold_name(fold), [&] { return trainer.train_fold(fold, run.folder()); });
  };
  for (const int number : options.only_folds) network_of(number - 1);
  if (!options.only_folds.empty() && !run.is_last(fold_count)) return std::nullopt;

  std::vector<TrainedNetwork> networks;
  for (size_t fold = 0; fold < fold_count; ++fold) {
    networks.push_back(network_of(fold));
    const EpochRecord best = networks.back().best();
    monitor.note(fmt::format("fold {}: kept epoch {} of phase {}, with a validation loss of {:.4f}", fold + 1,
                             best.epoch, best.phase, best.validation_loss));
  }

  Model model = trainer.deploy(networks, run);
  model.trained_on = training_slides(cohort, trainer, fingerprint(model.weights));

  auto [results, own_scores] = trainer.score(model, networks);
  for (size_t fold = 0; fold < fold_count; ++fold)
    results.folds[fold].validation_loss = networks[fold].best().validation_loss;

  const TargetTools& target = target_tools(model.info.target);
  results.fold_threshold = target.fit_threshold(results.of(ScoredSet::kValidation), cohort);
  results.threshold = own_scores.empty() ? results.fold_threshold : target.fit_threshold(own_scores, cohort);
  model.info.threshold = results.threshold;
  drop_regions_of_negative_slides(results, model.info);

  run.finish(model, results, cohort, monitor.command);
  return run.metrics();
}

}  // namespace milgrad
