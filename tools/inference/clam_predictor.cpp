#include "milgrad/tools/inference/clam_predictor.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/memory.h"

namespace milgrad {

ClamPredictor::ClamPredictor(const Model& model, PredictorOptions options, const Monitor& monitor)
    : info_(model.info),
      options_(std::move(options)),
      monitor_(monitor),
      scales_(options_.cutting.scale),
      compute_(options_.compute, Work::kHead, monitor) {
  if (!options_.patients.slide_table.empty())
    fail<UsageError>("--slide-table is for a model that reads pixels; this one scores each slide by itself");
  for (int member = 0; member < model.members(); ++member) {
    const ClamConfig& config =
        members_.emplace_back(Clam::load(compute_.device(), model.weights, Model::member_prefix(member))).config();
    require(config.classes == std::ssize(info_.classes), "{}: names {} classes, and its network has {}",
            model.weights.source, info_.classes.size(), config.classes);
  }
}

Tensor ClamPredictor::make_bag(int64_t tiles, const std::function<void(std::span<float>)>& fill) const {
  const Shape shape{tiles, members_[0].config().inputs};
  const size_t count = element_count(shape);
  require_memory(Device::cpu(), count * sizeof(float), fmt::format("a bag of {} tiles", tiles));
  const std::shared_ptr<void> memory = allocate_host(count * sizeof(float));
  const std::span values(static_cast<float*>(memory.get()), count);
  fill(values);
  const Device& device = compute_.device();
  return device.info().on_host ? Tensor::wrap(device, shape, DType::kF32, memory) : Tensor::from(device, shape, values);
}

SlideScores ClamPredictor::score(const Tensor& bag, int member) const {
  const profiler::Span stage("score bag");
  BagScores scores = members_.at(member).score(bag);
  require(std::ranges::all_of(scores.probabilities, [](double p) { return std::isfinite(p); }),
          "the features are too large for the model: its output is not finite");
  const bool learnt = info_.gives_tile_probabilities() || options_.any_tile_head;
  if (!learnt) scores.tile_probability.clear();
  return {.probabilities = std::move(scores.probabilities),
          .tiles = bag.dim(0),
          .attention = std::move(scores.attention),
          .evidence = std::move(scores.evidence),
          .tile_probability = std::move(scores.tile_probability),
          .learnt_from_outlines = learnt};
}

SlideScores ClamPredictor::score(const Tensor& bag) const {
  std::vector<SlideScores> scores(members_.size());
  for (int member = 0; member < std::ssize(members_); ++member) scores[member] = score(bag, member);
  return mean_scores(scores);
}

std::string ClamPredictor::check(const FeatureHeader& header, const std::string& source) const {
  require(header.tiles > 0, "{}: has no tissue tiles", source);
  const std::optional<std::string> unchecked = check_identity(info_.identity, header.identity, source);
  require(header.width == members_[0].config().inputs, "{}: has {} features a tile, and the model takes {}", source,
          header.width, members_[0].config().inputs);
  const int input_size = header.identity.input_size;
  const int stated_size = options_.encoder.input_size.value_or(input_size);
  require(input_size == 0 || input_size == stated_size, "{}: its features were made with input size {} instead of {}",
          source, input_size, stated_size);
  return unchecked.value_or("");
}

SlideScores ClamPredictor::score_file(const InputFile& input) {
  const FeatureHeader header = read_feature_header(input.path);
  const std::string unchecked = check(header, input.path);
  SlideScores scores = score(make_bag(header.tiles, [&](std::span<float> out) { read_features(input.path, out); }));
  scores.unchecked = unchecked;
  try {
    scores.layout = scales_.read_layout(input, header);
  } catch (const Error& error) {
    monitor_.note(fmt::format("no heatmap: {}", error.what()));
  }
  return scores;
}

SlideEncoder& ClamPredictor::slide_encoder() {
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

SlideScores ClamPredictor::score_tiles(std::span<const uint8_t> rgb, int size) {
  SlideEncoder& encoder = slide_encoder();
  expect_tile_size(size, *options_.cutting.tiling.size);
  const int64_t tiles = std::ssize(rgb) / (int64_t{3} * size * size);
  const std::string unchecked =
      check({.tiles = tiles, .width = encoder.width(), .identity = encoder.identity()}, "the encoder");
  SlideScores scores = score(make_bag(tiles, [&](std::span<float> out) { encoder.encode(rgb, out); }));
  scores.unchecked = unchecked;
  return scores;
}

SlideScores ClamPredictor::score_features(std::span<const float> features, int64_t width) {
  const int64_t inputs = members_[0].config().inputs, bad = first_non_finite(features);
  if (width != inputs) fail<UsageError>("there are {} features a tile, and the model takes {}", width, inputs);
  if (bad >= 0) fail<UsageError>("the features of tile {} are not all finite", bad / width);
  const int64_t tiles = std::ssize(features) / width;
  SlideScores scores = score(make_bag(tiles, [&](std::span<float> out) { std::ranges::copy(features, out.begin()); }));
  scores.unchecked = check({.tiles = tiles, .width = width}, "the features");
  return scores;
}

void ClamPredictor::predict_slides(const std::vector<InputFile>& slides, const PredictionSink& sink) {
  const SlideCutter cutter(options_.cutting);
  SlideEncoder& encoder = slide_encoder();
  const auto consume = [&](size_t i, const CutSlide& cut, const auto& produce) {
    const FeatureHeader header = encoder.header(cut);
    const std::string unchecked = check(header, slides[i].path);
    SlideScores scores = score(make_bag(header.tiles, [&](std::span<float> out) {
      produce([next = out.begin()](auto features, auto) mutable { next = std::ranges::copy(features, next).out; });
    }));
    scores.layout = TileLayout::of(header, cut.tiles);
    scores.unchecked = unchecked;
    sink.scored(slides[i].id, scores);
  };
  encoder.run(slides, {[&](size_t i) { return cutter.cut(slides[i]); }, consume,
                       [&](size_t i, const std::string& reason) { sink.failed(slides[i].id, reason); }});
}

void ClamPredictor::predict(const std::vector<std::filesystem::path>& files_or_folders, const PredictionSink& sink) {
  std::vector<InputFile> inputs = list_inputs(files_or_folders), slides, files;
  if (sink.folder != nullptr) sink.folder->keep_own(inputs);
  for (const InputFile& input : inputs) (input.kind == InputKind::kSlide ? slides : files).push_back(input);
  if (!files.empty() && !options_.cutting.roi.empty())
    fail<UsageError>("--roi is for slides, and {} holds features", files[0].path.string());
  std::erase_if(slides, sink.recall);
  if (!slides.empty()) predict_slides(slides, sink);
  if (files.empty()) return;
  if (options_.compute.device == "auto")
    monitor_.note("device: CPU (fp32): a MIL head is too small to start a GPU for");
  for (int64_t done = 0; const InputFile& input : files) {
    monitor_.progress({"predict", 1.0 * done / files.size(), done, "slides"});
    try {
      sink.scored(input.id, score_file(input));
    } catch (const std::runtime_error& error) {
      sink.failed(input.id, error.what());
    }
    ++done;
  }
  monitor_.progress({"predict", 1, std::ssize(files), "slides"});
}

}  // namespace milgrad
