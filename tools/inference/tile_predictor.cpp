#include "milgrad/tools/inference/tile_predictor.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/end_to_end/tile_scoring.h"
#include "milgrad/tools/cohort/tile_cohort.h"
#include "milgrad/tools/inference/patient_groups.h"
#include "milgrad/tools/inference/tile_model.h"
#include "milgrad/tools/slide/folder_walk.h"
#include "milgrad/tools/slide/macenko.h"

namespace milgrad {
namespace {

constexpr const char* kScaleUnchecked = "the tiles' µm/px could not be checked: not recorded";

bool is_tile_folder(const std::filesystem::path& path) {
  return is_directory(path) && std::ranges::none_of(files_under(path), has_slide_extension);
}

uintmax_t tiled_size(const TiledSlide& slide) {
  return slide.files.empty() ? stored_size(slide.input.path) : slide.files.size() * stored_size(slide.files[0].path);
}

class TilePredictor : public Predictor {
 public:
  TilePredictor(const Model& model, PredictorOptions options, const Monitor& monitor)
      : model_(TileModel::of(model)),
        mpp_(model.info.identity.mpp),
        options_(std::move(options)),
        monitor_(monitor),
        scales_(options_.cutting.scale),
        compute_(options_.compute, Work::kTraining, monitor),  // The precision in which it was validated.
        net_(model_.load(compute_.device(), model.weights, Model::member_prefix(0))) {
    if (!options_.encoder.name.empty() || !options_.encoder.weights.empty() || options_.encoder.input_size) {
      fail<UsageError>("this model reads pixels itself, and has no use for --encoder, --weights or --input-size");
    }
    if (options_.cutting.tiling.size != model_.tile_size) {
      fail<UsageError>("this model takes tiles of {} pixels: leave --tile-size out", model_.tile_size);
    }
    if (model.info.classes.size() == 2 && !model.weights.metadata.contains("trained_on.salt")) {
      monitor.note(
          "warning: this model's threshold was chosen for its folds' networks, and may not fit it. To choose it anew, "
          "delete its run's metrics.json and repeat the `train` command");
    }
  }

  void predict(const std::vector<std::filesystem::path>& files_or_folders, const PredictionSink& sink) override {
    std::map<std::string, std::vector<TiledSlide>> by_patient;
    std::map<std::string, TiledSlide> by_id = list_slides(files_or_folders);
    std::vector<std::string> ids;
    ids.reserve(by_id.size());
    for (const auto& [id, slide] : by_id) ids.push_back(id);
    const PatientGroups patients(options_.patients, ids);
    for (auto& [id, slide] : by_id) by_patient[patients.case_id(id)].push_back(std::move(slide));
    if (sink.folder != nullptr) keep_own_patients(*sink.folder, by_patient, tiled_size);
    int64_t done = 0;
    for (auto& [name, slides] : by_patient) {
      const auto report = [&](int64_t tiles_done, int64_t tiles) {
        monitor_.progress({"predict", (done + tiles_done / (tiles + 1.0)) / by_patient.size(), done, "patients"});
      };
      report(0, 1);
      predict_patient(std::move(slides), patients, sink, report);
      ++done;
    }
    monitor_.progress({"predict", 1, done, "patients"});
  }

  SlideScores score_tiles(std::span<const uint8_t> rgb, int size) override {
    expect_tile_size(size, model_.tile_size);
    const size_t bytes = size_t{3} * size * size;
    TileLoader load = [&](const TilePick& pick, uint8_t* out) {
      std::ranges::copy(rgb.subspan(pick.tile * bytes, bytes), out);
      if (model_.macenko) normalise_stains({out, bytes});
    };
    SlideScores scores =
        score({size, [&] { return TileLoader(load); }}, rgb.size() / bytes, [&](int64_t done, int64_t tiles) {
          monitor_.progress({"predict", 1.0 * done / tiles, done, "tiles"});
        });
    scores.unchecked = kScaleUnchecked;
    return scores;
  }

  SlideScores score_features(std::span<const float> /*features*/, int64_t /*width*/) override {
    fail<UsageError>("this model reads slides or tiles, not features");
  }

 private:
  SlideScores score(const TileSource& source, int tiles, const TileProgress& progress) const {
    return {score_patients(net_, source, {{0, tiles}}, model_.bag_size, progress)[0]};
  }

  // Whole slides are not cut yet.
  std::map<std::string, TiledSlide> list_slides(const std::vector<std::filesystem::path>& paths) {
    std::vector<std::filesystem::path> folders, others;
    std::ranges::partition_copy(paths, std::back_inserter(folders), std::back_inserter(others), is_tile_folder);
    if (!folders.empty() && !options_.cutting.roi.empty()) {
      fail<UsageError>("--roi is for slides, and {} holds none", folders[0].string());
    }
    std::map<std::string, TiledSlide> slides;
    for (TiledSlide& slide : list_tiled_slides(folders)) slides[slide.input.id] = std::move(slide);
    for (const InputFile& input : list_inputs(others, InputKind::kSlide)) {
      if (input.kind != InputKind::kSlide) {
        fail<UsageError>("{}: holds features, and this model reads slides or tiles", input.path.string());
      }
      if (!options_.cutting.tiling.mpp && !options_.cutting.tiling.level) {
        fail<UsageError>("the model doesn't know its tiles' scale; to predict from slides, state --mpp or --level");
      }
      require(slides.try_emplace(input.id, TiledSlide{input}).second, "{} is there as a slide and as tiles", input.id);
      if (!cutter_) cutter_.emplace(options_.cutting);
    }
    return slides;
  }

  // Throws if the slide can't be used.
  void cut(TiledSlide& slide) const {
    if (!slide.files.empty()) return scales_.consult_slide(slide.input.id, slide.layout);
    slide = TiledSlide::cut(slide.input, *cutter_);
    require(slide.size() > 0, "{}: has no tissue tiles", slide.input.path.string());
    require(mpp_ == 0 || std::abs(slide.tiling.mpp - mpp_) <= 0.1 * mpp_,
            "{}: its tiles have {:.3f} µm/px, and the model's had {:.3f}", slide.input.path.string(), slide.tiling.mpp,
            mpp_);
  }

  // A patient fails as a whole, since the other slides alone would give another probability.
  void predict_patient(std::vector<TiledSlide> slides, const PatientGroups& groups, const PredictionSink& sink,
                       const TileProgress& progress) const {
    std::vector<TiledPatient> patient{{std::move(slides)}};
    size_t reported = 0;
    try {
      for (TiledSlide& slide : patient[0].slides) cut(slide);
      const TileSource source =
          tile_source(patient, {.size = model_.tile_size, .macenko = model_.macenko}, compute_.device());
      SlideScores whole = score(source, patient[0].size(), progress);
      const std::string& first_id = patient[0].slides[0].input.id;
      whole.patient_id = groups.patient(first_id);
      whole.tile_image = [&, load = source.make_loader()](int tile) {
        Image image(model_.tile_size, model_.tile_size);
        load({0, tile}, image.pixels.data());
        return image;
      };
      for (int64_t first = 0; const TiledSlide& slide : patient[0].slides) {
        sink.scored(slide.input.id, share_of(whole, slide, first));
        first += slide.size();
        ++reported;
      }
      sink.patient_scored(groups.case_id(first_id), whole);
    } catch (const std::runtime_error& error) {
      for (const TiledSlide& slide : std::span(patient[0].slides).subspan(reported))
        sink.failed(slide.input.id, error.what());
    }
  }

  SlideScores share_of(const SlideScores& whole, const TiledSlide& slide, int64_t first) const {
    SlideScores scores{{.predictions = whole.predictions, .tiles = slide.size()}, slide.layout};
    scores.patient_id = whole.patient_id;
    scores.patient = &whole;
    if (mpp_ == 0 || !slide.files.empty()) scores.unchecked = kScaleUnchecked;
    for (const auto field : {&SlideScores::attention, &SlideScores::tile_probability}) {
      if ((whole.*field).empty()) continue;
      const auto start = (whole.*field).begin() + first * model_.net.classes;
      (scores.*field).assign(start, start + scores.tiles * model_.net.classes);
    }
    scores.tile_image = [&whole, first](int tile) { return whole.tile_image(static_cast<int>(first) + tile); };
    for (const TileFile& file : slide.files) scores.tile_files.push_back(file.path.filename());
    return scores;
  }

  TileModel model_;
  double mpp_;  // Of the model's tiles, or 0.
  PredictorOptions options_;
  const Monitor& monitor_;
  SlideScales scales_;
  Compute compute_;
  TileNet net_;
  std::optional<SlideCutter> cutter_;
};

}  // namespace

std::unique_ptr<Predictor> make_tile_predictor(const Model& model, PredictorOptions options, const Monitor& monitor) {
  return std::make_unique<TilePredictor>(model, std::move(options), monitor);
}

}  // namespace milgrad
