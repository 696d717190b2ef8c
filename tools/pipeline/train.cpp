#include "milgrad/tools/pipeline/train.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/targets/decisions.h"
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

std::optional<MetricsFile> train_folds(const TrainOptions& options, const Cohort& cohort,
                                       const std::vector<Fold>& folds, FoldTrainer& trainer, const Monitor& monitor) {
  const size_t fold_count = folds.size();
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
    monitor.note(fmt::format("fold {}: kept epoch {} of phase {}, with a validation loss of {:.4f}", folds[fold].name,
                             best.epoch, best.phase, best.validation_loss));
  }

  Model model = trainer.deploy(networks, run);
  model.trained_on = training_slides(cohort, trainer, fingerprint(model.weights));

  FoldTrainer::Scored scored = trainer.score(model, networks);
  Findings findings{
      .slides = std::move(scored.slides), .cases = std::move(scored.cases), .validation_chose_epoch = !options.nested};
  for (Results* results : {&findings.slides, &findings.cases}) {
    for (size_t fold = 0; fold < fold_count; ++fold) {
      results->folds[fold].name = folds[fold].name;
      results->folds[fold].validation_loss = networks[fold].best().validation_loss;
    }
  }

  const TargetTools& target = target_tools(model.info.target);
  Decision decision = decide_out_of_fold(findings, cohort, target, options.decision);
  if (!scored.own_scores.empty()) {
    decision = target.fit_decision(scored.own_scores, cohort, options.decision);
    for (SlideResult& result : findings.slides.test) result.threshold = decision.threshold;
    for (SlideResult& result : findings.cases.test) result.threshold = decision.threshold;
  }
  model.info.calibration = decision.calibration;
  model.info.threshold = decision.threshold;
  drop_regions_of_negative_slides(findings.slides, model.info);

  run.finish(model, findings, cohort, monitor.command);
  return run.metrics();
}

}  // namespace milgrad
