#include "milgrad/tools/pipeline/fold_scoring.h"

#include "milgrad/engine/ops.h"
#include "milgrad/engine/profiler.h"

namespace milgrad {
namespace {

// One network's scores of a case's slides, and last those of the slides together.
std::vector<Scores> score_case(const FeaturePredictor& predictor, int member, const Tensor& bag, const Case& joined,
                               const FeatureCohort& data) {
  std::vector<Scores> scores;
  int64_t first = 0;
  for (const size_t slide : joined.slides) {
    const int64_t tiles = data.headers[slide].tiles;
    scores.push_back(predictor.score(bag.view(first * bag.dim(1), {tiles, bag.dim(1)}), member));
    first += tiles;
  }
  const Scores together = joined.slides.size() == 1 ? scores[0] : predictor.score(bag, member);
  scores.push_back({together.predictions});
  return scores;
}

std::vector<Scores> mean_over_members(const std::vector<std::vector<Scores>>& by_member) {
  std::vector<Scores> means;
  for (size_t i = 0; i < by_member[0].size(); ++i) {
    std::vector<Scores> members;
    members.reserve(by_member.size());
    for (const std::vector<Scores>& scores : by_member) members.push_back(scores[i]);
    means.push_back(mean_scores(members));
  }
  return means;
}

}  // namespace

FoldTrainer::Scored score_folds(const FeaturePredictor& predictor, const FeatureCohort& data, const FeatureCache& cache,
                                const std::vector<Fold>& folds, const SlideScorer& result_of) {
  std::map<size_t, int> fold_of_slide;
  for (int fold = 0; fold < std::ssize(folds); ++fold) {
    for (const size_t slide : folds[fold].validation) fold_of_slide[slide] = fold;
  }
  FoldTrainer::Scored scored;
  scored.slides.folds.resize(folds.size());
  scored.cases.folds.resize(folds.size());
  for (const Case& joined : group_cases(data.cohort)) {
    const size_t first = joined.slides[0];
    const bool is_test = data.cohort.slides[first].subset == Subset::kTest;
    if (!is_test && !fold_of_slide.contains(first)) continue;
    const Tensor bag = predictor.make_bag(data.tiles(joined.slides),
                                          [&](std::span<float> out) { cache.read(data.files(joined.slides), out); });
    const auto keep = [&](const std::vector<Scores>& scores, SlideResults& slides, SlideResults& cases) {
      for (size_t i = 0; i < joined.slides.size(); ++i) slides.push_back(result_of(joined.slides[i], scores[i]));
      cases.push_back({.slide = first, .predictions = scores.back().predictions, .joined = joined});
    };
    if (!is_test) {
      const int fold = fold_of_slide.at(first);
      keep(score_case(predictor, fold, bag, joined, data), scored.slides.folds[fold].validation,
           scored.cases.folds[fold].validation);
      continue;
    }
    std::vector<std::vector<Scores>> by_member;
    for (int fold = 0; fold < std::ssize(folds); ++fold) {
      by_member.push_back(score_case(predictor, fold, bag, joined, data));
      keep(by_member.back(), scored.slides.folds[fold].test, scored.cases.folds[fold].test);
    }
    keep(mean_over_members(by_member), scored.slides.test, scored.cases.test);
  }
  scored.slides.each_list([](SlideResults& slides) { std::ranges::sort(slides, {}, &SlideResult::slide); });
  return scored;
}

void add_feature_summary(Model& model, FeatureCohort& data, const FeatureCache& cache, const Monitor& monitor) {
  const profiler::Span stage("summarise features");
  std::vector<size_t> rows;
  std::vector<TrainingSlide> slides;
  std::map<std::string, int> patient_numbers;
  for (size_t row = 0; row < data.headers.size(); ++row) {
    const LabelledSlide& slide = data.cohort.slides[row];
    if (slide.subset == Subset::kTest) continue;
    rows.push_back(row);
    const int patient = patient_numbers.try_emplace(slide.patient, patient_numbers.size()).first->second;
    slides.push_back({.tiles = data.headers[row].tiles, .patient = patient});
  }
  const Device cpu = Device::cpu();
  const StateDict summary = summarise_features(slides, [&](size_t slide) {
    const FeatureFiles files = data.files({rows[slide]});
    const Shape shape{slides[slide].tiles, model.head.inputs};
    if (const std::shared_ptr<float> kept = cache.kept_together(files))
      return Tensor::wrap(cpu, shape, DType::kF32, kept);
    Tensor features = Tensor::resident(cpu, shape, DType::kF32);
    cache.read(files, {features.buffer().as<float>(), static_cast<size_t>(features.size())});
    return features;
  });
  for (const auto& [name, tensor] : summary.tensors)
    model.weights.tensors[Model::kFeatureSummaryPrefix + name] = tensor;

  constexpr size_t kPatientsForASoundLimit = 30;
  if (patient_numbers.size() >= kPatientsForASoundLimit) return;
  data.cohort.notes.push_back(fmt::format("with {} training patients, the model {} unfamiliar slides",
                                          patient_numbers.size(),
                                          model.has_feature_summary() ? "has only a rough limit for" : "can't tell"));
  monitor.note(data.cohort.notes.back());
}

}  // namespace milgrad
