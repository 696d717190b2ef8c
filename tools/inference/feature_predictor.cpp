#include "milgrad/tools/inference/feature_predictor.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"
#include "milgrad/models/stored.h"
#include "milgrad/tools/inference/patient_groups.h"
#include "milgrad/tools/job/memory.h"

namespace milgrad {

// Passes on each slide's result, and keeps its features until the patient's last slide is there.
class FeaturePredictor::PatientJoiner {
 public:
  PatientJoiner(const FeaturePredictor& predictor, const PatientGroups& groups, const PredictionSink& sink)
      : predictor_(predictor), groups_(groups), sink_(sink) {}

  void expect(const std::string& case_id, size_t slides) { waiting_[case_id].slides = slides; }

  void scored(const std::string& slide_id, const Tensor& bag, SlideScores scores) {
    scores.patient_id = groups_.patient(slide_id);
    sink_.scored(slide_id, scores);
    const std::string& case_id = groups_.case_id(slide_id);
    const auto found = waiting_.find(case_id);
    if (found == waiting_.end()) return;
    found->second.bags.push_back(bag);
    if (found->second.bags.size() < found->second.slides) return;
    const std::vector<Tensor> bags = std::move(waiting_.extract(found).mapped().bags);
    try {
      sink_.patient_scored(case_id, bags.size() == 1 ? scores : predictor_.score(joined(bags)));
    } catch (const std::runtime_error& error) {
      note_missing(case_id, error.what());
    }
  }

  // The other slides alone would give the patient another prediction.
  void failed(const std::string& slide_id, const std::string& reason) {
    sink_.failed(slide_id, reason);
    const auto patient = waiting_.extract(groups_.case_id(slide_id));
    if (patient && patient.mapped().slides > 1) note_missing(patient.key(), slide_id + " failed");
  }

 private:
  struct Waiting {
    size_t slides = 0;
    std::vector<Tensor> bags;
  };

  Tensor joined(const std::vector<Tensor>& bags) const {
    int64_t tiles = 0;
    for (const Tensor& bag : bags) tiles += bag.dim(0);
    return predictor_.make_bag(tiles, [&](std::span<float> rest) {
      for (const Tensor& bag : bags) {
        bag.read(rest.first(bag.size()));
        rest = rest.subspan(bag.size());
      }
    });
  }

  void note_missing(const std::string& case_id, const std::string& why) const {
    predictor_.monitor_.note(fmt::format("{}: the patient has no prediction: {}", case_id, why));
  }

  const FeaturePredictor& predictor_;
  const PatientGroups& groups_;
  const PredictionSink& sink_;
  std::map<std::string, Waiting> waiting_;
};

FeaturePredictor::FeaturePredictor(const Model& model, PredictorOptions options, const Monitor& monitor)
    : info_(model.info),
      options_(std::move(options)),
      monitor_(monitor),
      scales_(options_.cutting.scale),
      compute_(options_.compute, Work::kHead, monitor),
      target_(target_named(info_.target)),
      head_(model.head) {
  const std::string& source = model.weights.source;
  require(is_registered_head(head_.name),
          "{}: its head is '{}', which this program lacks; use the program that trained it", source, head_.name);
  const int64_t classes = std::ssize(info_.classes);
  const bool fits =
      head_.outputs == target_.outputs(classes, /*batch=*/1) || head_.outputs == target_.outputs(classes, /*batch=*/2);
  require(fits, "{}: names {} classes, and its network has {}", source, classes, head_.outputs);
  for (int member = 0; member < model.members(); ++member) {
    const std::string prefix = Model::member_prefix(member);
    members_.emplace_back(compute_.device(), head_, /*seed=*/0, stored_source(model.weights, prefix));
    output_scales_.push_back(info_.has_classes() ? OutputScale() : stored_scale(model.weights, prefix));
  }
  if (model.has_feature_summary())
    familiarity_.emplace(compute_.device(), model.weights, Model::kFeatureSummaryPrefix, head_.inputs);
  if (model.probe.empty()) return;
  constexpr double kRounding = 1e-3;  // Between devices.
  const auto same = [](double now, double then) { return std::abs(now - then) <= kRounding * (1 + std::abs(then)); };
  require(
      std::ranges::equal(members_[0].probe(), model.probe, same),
      "{}: the code of the head '{}' has changed since it was trained; use the program that trained it, or train again",
      source, head_.name);
}

Tensor FeaturePredictor::make_bag(int64_t tiles, const std::function<void(std::span<float>)>& fill) const {
  const Shape shape{tiles, head_.inputs};
  const size_t count = element_count(shape);
  require_memory(Device::cpu(), count * sizeof(float), fmt::format("a bag of {} tiles", tiles));
  const std::shared_ptr<void> memory = allocate_host(count * sizeof(float));
  const std::span values(static_cast<float*>(memory.get()), count);
  fill(values);
  const Device& device = compute_.device();
  return device.info().on_host ? Tensor::wrap(device, shape, DType::kF32, memory) : Tensor::from(device, shape, values);
}

Scores FeaturePredictor::score(const Tensor& bag, int member) const {
  const profiler::Span stage("score bag");
  Scores scores = members_.at(member).score(bag, target_, output_scales_[member]);
  require(std::ranges::all_of(scores.predictions, [](double value) { return std::isfinite(value); }),
          "the features are too large for the model: its output is not finite");
  scores.predictions = info_.calibration(scores.predictions);
  return scores;
}

SlideScores FeaturePredictor::score(const Tensor& bag) const {
  std::vector<Scores> scores(members_.size());
  for (int member = 0; member < std::ssize(members_); ++member) scores[member] = score(bag, member);
  Scores mean = info_.calibration.ensemble(scores);
  if (familiarity_) familiarity_->rate(bag, mean);
  return on_slide(std::move(mean), {});
}

SlideScores FeaturePredictor::on_slide(Scores scores, TileLayout layout) const {
  return {std::move(scores), std::move(layout), head_.tile_labels};
}

std::string FeaturePredictor::check(const FeatureHeader& header, const std::string& source) const {
  require(header.tiles > 0, "{}: has no tissue tiles", source);
  const std::optional<std::string> unchecked = check_identity(info_.identity, header.identity, source);
  require(header.width == head_.inputs, "{}: has {} features a tile, and the model takes {}", source, header.width,
          head_.inputs);
  const int input_size = header.identity.input_size;
  const int stated_size = options_.encoder.input_size.value_or(input_size);
  require(input_size == 0 || input_size == stated_size, "{}: its features were made with input size {} instead of {}",
          source, input_size, stated_size);
  return unchecked.value_or("");
}

void FeaturePredictor::predict_file(const InputFile& input, PatientJoiner& results) {
  const FeatureHeader header = read_feature_header(input.path);
  const std::string unchecked = check(header, input.path);
  const Tensor bag = make_bag(header.tiles, [&](std::span<float> out) { read_features(input.path, out); });
  SlideScores scores = score(bag);
  scores.unchecked = unchecked;
  try {
    scores.layout = scales_.read_layout(input, header);
  } catch (const Error& error) {
    // A cohort without coordinates gets one line, and not one a slide.
    const bool has_none = header.unit == CoordinateUnit::kAbsent;
    if (!has_none || !noted_no_coordinates_) monitor_.note(fmt::format("no heatmap: {}", error.what()));
    noted_no_coordinates_ |= has_none;
  }
  results.scored(input.id, bag, std::move(scores));
}

SlideEncoder& FeaturePredictor::slide_encoder() {
  const TilingOptions& tiling = options_.cutting.tiling;
  if (options_.encoder.name.empty() || options_.encoder.weights.empty() || !tiling.size ||
      !(tiling.mpp || tiling.level)) {
    fail<UsageError>(
        "the model doesn't say how its features were made; to predict from slides, state --encoder, "
        "--weights, --tile-size, and --mpp or --level");
  }
  require_input_size(options_.encoder);
  if (!encoder_) encoder_.emplace(options_.encoder, *tiling.size, options_.compute, monitor_);
  check_identity(info_.identity, encoder_->identity(), "cannot use this encoder for the model");
  return *encoder_;
}

SlideScores FeaturePredictor::score_tiles(std::span<const uint8_t> rgb, int size) {
  SlideEncoder& encoder = slide_encoder();
  expect_tile_size(size, *options_.cutting.tiling.size);
  const int64_t tiles = std::ssize(rgb) / (int64_t{3} * size * size);
  const std::string unchecked =
      check({.tiles = tiles, .width = encoder.width(), .identity = encoder.identity()}, "the encoder");
  SlideScores scores = score(make_bag(tiles, [&](std::span<float> out) { encoder.encode(rgb, out); }));
  scores.unchecked = unchecked;
  return scores;
}

SlideScores FeaturePredictor::score_features(std::span<const float> features, int64_t width) {
  const int64_t inputs = head_.inputs;
  const int64_t bad = first_non_finite(features);
  if (width != inputs) fail<UsageError>("there are {} features a tile, and the model takes {}", width, inputs);
  if (bad >= 0) fail<UsageError>("the features of tile {} are not all finite", bad / width);
  const int64_t tiles = std::ssize(features) / width;
  SlideScores scores = score(make_bag(tiles, [&](std::span<float> out) { std::ranges::copy(features, out.begin()); }));
  scores.unchecked = check({.tiles = tiles, .width = width}, "the features");
  return scores;
}

void FeaturePredictor::predict_slides(const std::vector<InputFile>& slides, PatientJoiner& results) {
  const SlideCutter cutter(options_.cutting);
  SlideEncoder& encoder = slide_encoder();
  SlideStream stream = encoder.stream(slides, [&](size_t i) { return cutter.cut(slides[i]); });
  const auto fill_bag = [&](std::span<float> bag) {
    auto next = bag.begin();
    stream.read([&](auto features, auto /*corners*/) { next = std::ranges::copy(features, next).out; });
  };
  for (const InputFile& slide : slides) {
    try {
      const CutSlide& cut = stream.next();
      const FeatureHeader header = encoder.header(cut);
      const std::string unchecked = check(header, slide.path);
      const Tensor bag = make_bag(header.tiles, fill_bag);
      SlideScores scores = score(bag);
      scores.layout = TileLayout::of(header, cut.tiles);
      scores.unchecked = unchecked;
      results.scored(slide.id, bag, std::move(scores));
    } catch (const std::runtime_error& error) {
      results.failed(slide.id, error.what());
    }
  }
  stream.finish();
}

void FeaturePredictor::predict(const std::vector<std::filesystem::path>& files_or_folders, const PredictionSink& sink) {
  const std::vector<InputFile> inputs = list_inputs(files_or_folders);
  std::vector<std::string> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &InputFile::id);
  const PatientGroups groups(options_.patients, ids);
  std::map<std::string, std::vector<InputFile>> by_patient;
  for (const InputFile& input : inputs) by_patient[groups.case_id(input.id)].push_back(input);
  if (sink.folder != nullptr)
    keep_own_patients(*sink.folder, by_patient, [](const InputFile& input) { return stored_size(input.path); });

  const auto is_slide = [](const InputFile& input) { return input.kind == InputKind::kSlide; };
  PatientJoiner results(*this, groups, sink);
  std::vector<InputFile> slides, files;
  for (const auto& [case_id, own] : by_patient) {
    if (std::ranges::all_of(own, is_slide) && sink.recall(case_id, own)) continue;
    results.expect(case_id, own.size());
    std::ranges::partition_copy(own, std::back_inserter(slides), std::back_inserter(files), is_slide);
  }
  if (!files.empty() && !options_.cutting.roi.empty())
    fail<UsageError>("--roi is for slides, and {} holds features", files[0].path.string());
  if (!slides.empty()) predict_slides(slides, results);
  if (files.empty()) return;
  if (options_.compute.device == "auto")
    monitor_.note("device: CPU (fp32): a MIL head is too small to start a GPU for");
  for (int64_t done = 0; const InputFile& input : files) {
    monitor_.progress({"predict", 1.0 * done / files.size(), done, "slides"});
    try {
      predict_file(input, results);
    } catch (const std::runtime_error& error) {
      results.failed(input.id, error.what());
    }
    ++done;
  }
  monitor_.progress({"predict", 1, std::ssize(files), "slides"});
}

}  // namespace milgrad
