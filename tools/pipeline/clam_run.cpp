#include "milgrad/tools/pipeline/clam_run.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"
#include "milgrad/tools/inference/clam_predictor.h"
#include "milgrad/tools/job/memory.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/pipeline/run.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/mapped_file.h"

namespace milgrad {
namespace {

ClamRecipe parse_clam_recipe(const std::string& name) {
  static const std::map<std::string, ClamRecipe> recipes = {{"abmil", ClamRecipe::kAbmil},
                                                            {"clam-sb", ClamRecipe::kClamSb},
                                                            {"clam-mb", ClamRecipe::kClamMb},
                                                            {"clam-mixed", ClamRecipe::kClamMixed},
                                                            {"ms-clam", ClamRecipe::kMsClam}};
  if (recipes.contains(name)) return recipes.at(name);
  fail<UsageError>("with --features, --recipe must be clam-sb, clam-mb, abmil, clam-mixed or ms-clam, not '{}'", name);
}

// Also fills in what `options` left to the recipe.
ClamTraining choose_training(TrainOptions& options, const ClamRunOptions& clam) {
  const bool annotated = !clam.annotations.folder.empty();
  if (options.recipe.empty()) options.recipe = clam.phase_one_only ? "clam-mixed" : annotated ? "ms-clam" : "clam-sb";
  ClamTraining training = ClamTraining::of(parse_clam_recipe(options.recipe), options.as_published);
  const auto refuse = [](bool wrong, const char* why) {
    if (wrong) fail<UsageError>("{}", why);
  };
  refuse(!(clam.annotated_share >= 0 && clam.annotated_share <= 1), "--annotated-share must be from 0 to 1");
  refuse(!(clam.coverage >= 0 && clam.coverage <= 1), "--coverage must be from 0 to 1");
  refuse(std::min(clam.losses.ranked, clam.losses.sampled) < 1 ||
             std::max(clam.losses.ranked, clam.losses.sampled) > 65536,
         "--ranked-tiles and --sampled-tiles must be from 1 to 65536");
  refuse(clam.phase_one_only && training.recipe != ClamRecipe::kClamMixed, "--phase-one-only is for clam-mixed");
  if (training.reads_annotations()) {
    refuse(!annotated && clam.annotated_share > 0, "this recipe needs --annotations, or --annotated-share 0");
    refuse(clam.losses.subtyping, "--subtyping is for clam-sb and clam-mb");
  } else {
    refuse(clam.annotated_share != 1 || clam.coverage != 0,
           "--annotated-share and --coverage are for clam-mixed and ms-clam");
  }
  double dropout = ClamConfig().dropout;
  options.settle(training.fit.epochs, training.fit.patience, training.fit.rule, dropout);
  training.losses = clam.losses;
  training.balanced = clam.balanced;
  training.annotated_share = clam.annotated_share;
  training.phase_two = !clam.phase_one_only;
  return training;
}

// Another tool's file doesn't say how it was made, and two encoders can give files of one size.
std::string sampled_bytes(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string sample;
  for (size_t fifth = 1; fifth < 5; ++fifth) sample += file.text().substr(file.bytes.size() / 5 * fifth, 256);
  return sample;
}

class ClamRun {
 public:
  ClamRun(TrainOptions options, const ClamRunOptions& clam, const Monitor& monitor)
      : options_(std::move(options)),
        clam_(clam),
        monitor_(monitor),
        training_(choose_training(options_, clam)),
        data_(read_feature_cohort(clam.features, options_.labels)),
        slides_(data_.cohort.slides),
        layouts_(slides_.size()),
        bag_of_(slides_.size(), -1) {
    std::vector<int64_t> tiles(slides_.size());
    std::ranges::transform(data_.headers, tiles.begin(), &FeatureHeader::tiles);
    folds_ = plan_folds(data_.cohort, tiles, options_, monitor);
    const SlideScales scales(clam.scale);
    for (size_t i = 0; i < slides_.size() && !clam.annotations.folder.empty(); ++i)
      layouts_[i] = scales.read_layout(slides_[i].input, data_.headers[i]);
    const auto layout_of = [&](size_t i) -> const TileLayout& { return layouts_[i]; };
    tumours_ = read_tumours(clam.annotations, data_.cohort, layout_of, monitor);
    make_bags();
  }

  std::optional<MetricsFile> run() {
    const Compute compute(options_.compute, Work::kTraining, monitor_);
    const Settings wanted = settings(compute.device());
    refuse_flat_loss(clam_.losses.slide_loss, compute.device(),
                     {.rows = 1, .classes = std::ssize(data_.cohort.classes)}, "slide loss");
    refuse_flat_loss(clam_.losses.tile_loss, compute.device(), {.rows = 2 * clam_.losses.ranked, .classes = 2},
                     "tile loss");
    Run run(options_, wanted, {clam_.annotations.partly_annotated});
    if (run.finished()) {
      monitor_.note(fmt::format("{}: this run is finished; --overwrite trains it again", options_.out.string()));
      return run.metrics();
    }
    Model model{data_.origin};
    model.info.architecture = "clam";
    model.info.recipe = options_.recipe;
    model.info.classes = data_.cohort.classes;
    model.info.tile_head =
        training_.reads_annotations() ? clam_.annotated_share > 0 : training_.recipe != ClamRecipe::kAbmil;
    Results results;
    std::optional<BagStore> bags;
    const auto network_of = [&](size_t fold) {
      return run.network(fmt::format("fold{}", fold + 1), [&] {
        if (!bags) load_bags(bags, compute.device(), fold);
        TrainedNetwork trained = train_fold(fold, *bags);
        compute.save_tuning();
        return trained;
      });
    };
    for (const int fold : options_.only_folds) network_of(fold - 1);
    if (!options_.only_folds.empty() && !run.is_last(folds_.size())) return std::nullopt;
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      const TrainedNetwork network = network_of(fold);
      model.add_member(network.weights);
      const EpochRecord best = network.best();
      results.folds.push_back({.validation_loss = best.validation_loss});
      monitor_.note(fmt::format("fold {}: kept epoch {} of phase {}, with a validation loss of {:.4f}", fold + 1,
                                best.epoch, best.phase, best.validation_loss));
    }
    if (bags) monitor_.progress({"train", 1, epochs_run_, "epochs"});
    bags.reset();
    model.trained_on = TrainedOn(fingerprint(model.weights));
    for (const LabelledSlide& slide : slides_) {
      if (slide.subset != Subset::kTest) model.trained_on.add(slide.input.id, slide.patient_known ? slide.patient : "");
    }
    if (clam_.any_tile_head && !model.info.gives_tile_probabilities())
      data_.cohort.notes.emplace_back(
          "localisation is scored by the instance head, as in the paper. `predict` takes this model's regions from "
          "evidence");
    score(model, results);
    run.finish(model, results, data_.cohort, monitor_.command);
    return run.metrics();
  }

 private:
  // Test slides get no bag, so nothing of theirs can reach training.
  void make_bags() {
    int annotated = 0;
    for (size_t i = 0; i < slides_.size(); ++i) {
      if (slides_[i].subset == Subset::kTest) continue;
      bag_of_[i] = std::ssize(bags_);
      bag_files_.push_back(slides_[i].input.path);
      Bag& bag = bags_.emplace_back(Bag{slides_[i].label, data_.headers[i].tiles});
      if (!training_.reads_annotations() || !tumours_[i] || tumours_[i]->empty()) continue;
      const std::vector<uint8_t> inside =
          tumours_[i]->label_tiles(layouts_[i].corners, layouts_[i].extent, clam_.coverage);
      for (int32_t tile = 0; tile < bag.tiles; ++tile) {
        if (inside[tile] != 0) bag.tumor_tiles.push_back(tile);
      }
      if (!bag.tumor_tiles.empty()) ++annotated;
    }
    if (clam_.annotations.folder.empty()) return;
    if (!training_.reads_annotations() || clam_.annotated_share == 0) {
      monitor_.note("annotations: they score localisation here, and are not trained on");
      return;
    }
    require(annotated > 0, "{}: no slide outside the test set has an annotated tile",
            clam_.annotations.folder.string());
    monitor_.note(
        fmt::format("annotations: {} slides outside the test set have tile labels; {} trains on {:g} % of each fold's",
                    annotated, options_.recipe, 100 * clam_.annotated_share));
  }

  Settings settings(const Device& device) const {
    std::string features, annotations;
    for (size_t i = 0; i < slides_.size(); ++i) {
      const FeatureHeader& header = data_.headers[i];
      const std::filesystem::path& path = slides_[i].input.path;
      features += fmt::format("{} {} {} {}\n", header.tiles, header.width,
                              header.settings.empty() ? sampled_bytes(path) : header.settings, file_size(path));
      annotations += fmt::format("{} {}\n", tumours_[i] ? tumours_[i]->area() : -1, layouts_[i].slide_mpp);
    }
    for (const Bag& bag : bags_) {
      for (const int32_t tile : bag.tumor_tiles) annotations += fmt::format("{} ", tile);
      annotations += "\n";
    }
    const auto text = [](auto value) { return fmt::format("{}", value); };
    Settings settings = training_settings(options_, data_.cohort, folds_);
    settings.insert({{"features", digest(features)},
                     {"annotations", clam_.annotations.folder.empty() ? "" : digest(annotations)},
                     {"--precision", precision_name(device.info().precision)},
                     {"--annotated-share", text(clam_.annotated_share)},
                     {"--coverage", text(clam_.coverage)},
                     {"--phase-one-only", text(clam_.phase_one_only)},
                     {"--ranked-tiles", text(clam_.losses.ranked)},
                     {"--sampled-tiles", text(clam_.losses.sampled)},
                     {"--subtyping", text(clam_.losses.subtyping)},
                     {"--big", text(clam_.big)},
                     {"--balanced", text(clam_.balanced)}});
    settings["slide loss"] = loss_digest(clam_.losses.slide_loss, device, data_.cohort.classes.size());
    settings["tile loss"] = loss_digest(clam_.losses.tile_loss, device, 2);
    return settings;
  }

  void load_bags(std::optional<BagStore>& bags, const Device& device, size_t first_fold) {
    constexpr int64_t kKeptATile = 1024;  // The hidden and the attention layers' values, which the backward pass needs.
    for (size_t i = 0; i < slides_.size(); ++i) {
      const FeatureHeader& header = data_.headers[i];
      require_memory(
          device, header.tiles * (header.width + (bag_of_[i] >= 0 ? kKeptATile : 0)) * size_of(device.info().storage),
          fmt::format("{}, with {} tiles,", slides_[i].input.path.string(), header.tiles));
    }
    for (size_t i = 0; i < slides_.size(); ++i) {  // A bad test file is to be found now, not after training.
      if (bag_of_[i] >= 0) continue;
      std::vector<float> values(data_.headers[i].tiles * data_.headers[i].width);
      read_features(slides_[i].input.path, values);
    }
    bags.emplace(device, bags_, data_.headers[0].width,
                 [this](int bag, std::span<float> out) { read_features(bag_files_[bag], out); });
    folds_to_train_ = options_.only_folds.empty() ? folds_.size() - first_fold : options_.only_folds.size();
    monitor_.progress({"train", 0, 0, "epochs"});
  }

  TrainedNetwork train_fold(size_t fold, BagStore& bags) {
    Random seeds = Random(options_.seed).fork(1000 + fold);
    const Clam model(bags.device(),
                     {.inputs = bags.width(),
                      .classes = std::ssize(data_.cohort.classes),
                      .multi_branch = training_.multi_branch(),
                      .attention = clam_.big ? 384 : 256,
                      .dropout = *options_.dropout},
                     seeds.bits());
    ClamTraining training = training_;
    training.fit.seed = seeds.bits();
    // Early stopping can only shorten a fold, so the time left is at most what this foresees.
    const bool two_phases =
        training.recipe == ClamRecipe::kClamMixed && training.phase_two && training.annotated_share > 0;
    training.fit.on_epoch = [&](const EpochRecord& record) {
      const double of_phase = (record.epoch - 0.5) / training.fit.epochs;
      const double of_fold = two_phases ? (record.phase - 1 + of_phase) / 2 : of_phase;
      monitor_.progress({"train", (folds_trained_ + of_fold) / folds_to_train_, ++epochs_run_, "epochs"});
    };
    const auto bags_of = [&](const std::vector<size_t>& slides) {
      std::vector<int> result(slides.size());
      std::ranges::transform(slides, result.begin(), [&](size_t slide) { return bag_of_[slide]; });
      return result;
    };
    TrainedNetwork network{
        .history = train(model, training, bags, bags_of(folds_[fold].train), bags_of(folds_[fold].validation))};
    store(model.parameters(), network.weights);
    ++folds_trained_;
    return network;
  }

  void score(const Model& model, Results& results) const {
    const ClamPredictor predictor(model, {.compute = options_.compute, .any_tile_head = clam_.any_tile_head}, monitor_);
    const auto read = [&](size_t i) {
      return predictor.make_bag(data_.headers[i].tiles,
                                [&](std::span<float> out) { read_features(slides_[i].input.path, out); });
    };
    const auto result = [&](size_t i, SlideScores scores) {
      scores.layout = layouts_[i];
      return SlideResult::of(i, scores, tumours_[i]);
    };
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      for (const size_t i : folds_[fold].validation)
        results.folds[fold].validation.push_back(result(i, predictor.score(read(i), fold)));
    }
    for (size_t i = 0; i < slides_.size(); ++i) {
      if (bag_of_[i] >= 0) continue;
      const Tensor bag = read(i);
      std::vector<SlideScores> members(folds_.size());
      for (size_t fold = 0; fold < folds_.size(); ++fold) {
        members[fold] = predictor.score(bag, fold);
        results.folds[fold].test.push_back(result(i, members[fold]));
      }
      results.test.push_back(result(i, mean_scores(members)));
    }
  }

  TrainOptions options_;
  const ClamRunOptions& clam_;
  const Monitor& monitor_;
  ClamTraining training_;
  FeatureCohort data_;
  const std::vector<LabelledSlide>& slides_;
  std::vector<TileLayout> layouts_;  // Read only for annotations.
  std::vector<int> bag_of_;          // -1 for a test slide.
  std::vector<Fold> folds_;
  std::vector<std::optional<Region>> tumours_;
  std::vector<Bag> bags_;
  std::vector<std::filesystem::path> bag_files_;
  size_t folds_to_train_ = 0, folds_trained_ = 0;  // By this process.
  int64_t epochs_run_ = 0;
};

}  // namespace

MetricsFile train_on_features(TrainOptions options, const ClamRunOptions& clam, const Monitor& monitor) {
  require(options.only_folds.empty(), "train_on_features() trains every fold");
  return train_folds_on_features(std::move(options), clam, monitor).value();
}

std::optional<MetricsFile> train_folds_on_features(TrainOptions options, const ClamRunOptions& clam,
                                                   const Monitor& monitor) {
  return ClamRun(std::move(options), clam, monitor).run();
}

}  // namespace milgrad
