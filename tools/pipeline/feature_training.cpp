#include "milgrad/tools/pipeline/feature_training.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"
#include "milgrad/models/stored.h"
#include "milgrad/models/training/head_training.h"
#include "milgrad/tools/pipeline/fold_scoring.h"
#include "milgrad/tools/pipeline/training_bags.h"
#include "milgrad/tools/pipeline/user_code.h"
#include "milgrad/weights/files/mapped_file.h"

namespace milgrad {
namespace {

void check_feature_options(const FeatureOptions& features, const Recipe& recipe) {
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  if (!is_share(features.annotated_share)) fail<UsageError>("--annotated-share must be from 0 to 1");
  if (!is_share(features.coverage)) fail<UsageError>("--coverage must be from 0 to 1");
  if (recipe.reads_annotations && features.annotations.folder.empty() && features.annotated_share > 0)
    fail<UsageError>("this recipe needs --annotations, or --annotated-share 0");
  if (!recipe.reads_annotations && (features.annotated_share != 1 || features.coverage != 0))
    fail<UsageError>("--annotated-share and --coverage are for recipes that train on annotations, and {} doesn't",
                     recipe.name);
  if (recipe.loss && features.losses.slide_loss)
    fail<UsageError>("the recipe {} has a loss of its own, so it takes no slide_loss", recipe.name);
}

void refuse_what_needs_classes(const FeatureOptions& features, const Recipe& recipe) {
  if (!features.annotations.folder.empty()) fail<UsageError>("--annotations is for classes");
  if (recipe.reads_annotations) fail<UsageError>("the recipe {} is for two classes, tumour and normal", recipe.name);
  if (features.balanced) fail<UsageError>("--balanced is for classes");
  if (features.losses.slide_loss || features.losses.tile_loss)
    fail<UsageError>("slide_loss and tile_loss are for classes; give the recipe a `loss` instead");
}

// milgrad 0.1.0 trained by slide and didn't calibrate, and its runs are finished as they were begun.
bool resumes_a_run_of_the_first_release(const TrainOptions& options) {
  if (options.overwrite || !exists(options.out / "folds") || !exists(options.out / "settings.json")) return false;
  const Settings earlier = read_settings(options.out / "settings.json");
  return earlier.contains("features") && !earlier.contains("bags");
}

// Also fills in what `options` left to the recipe.
Recipe choose_recipe(TrainOptions& options, const FeatureOptions& features) {
  if (options.recipe.empty())
    options.recipe = default_recipe(!features.annotations.folder.empty(), features.recipe_options);
  Recipe recipe = recipe_named(options.recipe);
  if (!options.labels.has_classes()) refuse_what_needs_classes(features, recipe);
  if ((recipe.loss || recipe.validation) && recipe.target != target_of(options.labels))
    fail<UsageError>("the recipe {} has a loss or a validation score for {}", recipe.name,
                     target_tools(recipe.target).description());
  check_feature_options(features, recipe);
  for (const auto& [name, value] : features.recipe_options) recipe.set(name, value);
  if (options.as_published && recipe.published_rule) recipe.fit.rule = *recipe.published_rule;
  options.settle(recipe.fit.epochs, recipe.fit.patience, recipe.fit.rule, recipe.dropout);
  if (options.batch.value_or(recipe.batch) != recipe.batch && !recipe.takes_any_batch)
    fail<UsageError>("--batch is not for the recipe {}, which makes its own steps", recipe.name);
  recipe.batch = options.batch.value_or(recipe.batch);
  options.labels.number_columns = recipe.columns;
  return recipe;
}

// Another tool's file doesn't say how it was made, and two encoders can give files of one size.
std::string sampled_bytes(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string sample;
  for (size_t fifth = 1; fifth < 5; ++fifth) sample += file.text().substr(file.bytes.size() / 5 * fifth, 256);
  return sample;
}

class FeatureTrainer : public FoldTrainer {
 public:
  FeatureTrainer(TrainOptions options, const FeatureOptions& features, const Monitor& monitor, FeatureCache* shared)
      : options_(std::move(options)),
        features_(features),
        monitor_(monitor),
        cache_(shared != nullptr ? *shared : own_cache_),
        recipe_(choose_recipe(options_, features)),
        data_(read_feature_cohort(features.features, options_.labels, cache_)),
        slides_(data_.cohort.slides),
        layouts_(slides_.size()) {
    const bool is_old = resumes_a_run_of_the_first_release(options_);
    if (is_old || !options_.labels.has_classes()) options_.decision.calibrate = false;
    // An outline is of one slide, and says nothing of the patient's others.
    by_slide_ = is_old || features.by_slide || recipe_.reads_annotations;
    std::vector<int64_t> tiles(slides_.size());
    std::ranges::transform(data_.headers, tiles.begin(), &FeatureHeader::tiles);
    folds_ = plan_folds(data_.cohort, tiles, options_, monitor);
    task_ = {data_.headers[0].width, std::ssize(data_.cohort.classes), target_of(options_.labels)};
    head_ = task_.config(recipe_);
    head_.tile_labels = recipe_.reads_annotations && features.annotated_share > 0;
    read_annotations();
    make_bags();
    compute_.emplace(options_.compute, Work::kTraining, monitor);
    check_user_code();
  }

  std::optional<MetricsFile> run() { return train_folds(options_, data_.cohort, folds_, *this, monitor_); }

  Settings settings() const override {
    const auto text = [](auto value) { return fmt::format("{}", value); };
    Settings settings = training_settings(options_, data_.cohort, folds_);
    settings.insert({{"features", features_digest()},
                     {"annotations", annotations_digest()},
                     {"--precision", precision_name(device().info().precision)},
                     {"--annotated-share", text(features_.annotated_share)},
                     {"--coverage", text(features_.coverage)},
                     {"--balanced", text(features_.balanced)},
                     {"bags", by_slide_ ? "" : "patients"},
                     {"probabilities", options_.decision.calibrate ? "calibrated" : ""},
                     {"slide loss", loss_digest(features_.losses.slide_loss, device(), head_.outputs)},
                     {"tile loss", loss_digest(features_.losses.tile_loss, device(), 2)}});
    for (const RecipeOption& option : recipe_.options) {
      const bool is_flag = option.kind == RecipeOption::Kind::kFlag;
      settings["--" + option.name] = is_flag ? text(option.value != 0) : text(option.value);
    }
    if (recipe_.batch > 1) settings["--batch"] = text(recipe_.batch);
    if (!is_built_in(recipe_)) settings["the recipe's code"] = recipe_digest(recipe_, task_);
    return settings;
  }

  std::vector<std::filesystem::path> inputs() const override { return {features_.annotations.partly_annotated}; }
  std::vector<std::string> slide_ids(size_t row) const override { return {slides_[row].input.id}; }

  TrainedNetwork train_fold(size_t fold, const OutputFolder& /*folder*/) override {
    if (!store_) load_bags(fold);
    Random seeds = fold_seeds(options_.seed, fold);
    const Network network(device(), head_, seeds.bits());
    Recipe recipe = recipe_;
    recipe.fit.seed = seeds.bits();
    // Early stopping can only shorten a fold, so the time left is at most what this foresees.
    const auto progress = [&](double share) {
      ++epochs_run_;
      monitor_.progress({"train", (folds_trained_ + share) / folds_to_train_, epochs_run_, "epochs"});
    };
    TrainedNetwork trained;
    const Training training{.recipe = recipe,
                            .network = network,
                            .target = target_named(task_.target),
                            .bags = *store_,
                            .training = bags_->of(folds_[fold].train),
                            .validation = bags_->of(folds_[fold].stopping),
                            .balanced = features_.balanced,
                            .annotated_share = features_.annotated_share,
                            .losses = features_.losses,
                            .progress = progress};
    trained.history = train(training);
    store(network.parameters(), trained.weights);
    if (!training.target.has_classes()) store_scale(output_scale(training), trained.weights);
    trained.weights.metadata["head"] = head_.name;
    compute_->save_tuning();
    ++folds_trained_;
    return trained;
  }

  Model deploy(const std::vector<TrainedNetwork>& folds, RunFolder& /*run*/) override {
    if (store_) monitor_.progress({"train", 1, epochs_run_, "epochs"});
    store_.reset();
    Model model{.info = data_.origin, .head = head_};
    model.info.architecture = head_.name;
    model.info.recipe = recipe_.name;
    model.info.target = task_.target;
    target_tools(task_.target).name_outputs(data_.cohort, model.info);
    model.info.tile_head = head_.tile_labels;
    for (const TrainedNetwork& network : folds) model.add_member(network.weights);
    add_feature_summary(model, data_, cache_, monitor_);
    if (!is_built_in(recipe_))
      model.probe = Network(Device::cpu(), head_, /*seed=*/0, stored_source(folds[0].weights)).probe();
    return model;
  }

  Scored score(const Model& model, const std::vector<TrainedNetwork>& /*folds*/) override {
    Model scored = model;
    if (features_.any_tile_head && !head_.tile_labels) {
      scored.head.tile_labels = true;
      data_.cohort.notes.emplace_back(
          "localisation is scored by the instance head, as in the paper. `predict` takes this model's regions from "
          "evidence");
    }
    const FeaturePredictor predictor(scored, {.compute = options_.compute}, monitor_);
    return score_folds(predictor, data_, cache_, folds_, [&](size_t slide, const Scores& scores) {
      return SlideResult::of(slide, predictor.on_slide(scores, layouts_[slide]), tumors_[slide]);
    });
  }

 private:
  const Device& device() const { return compute_->device(); }

  void read_annotations() {
    const SlideScales scales(features_.scale);
    if (!features_.annotations.folder.empty()) {
      for (size_t i = 0; i < slides_.size(); ++i) layouts_[i] = scales.read_layout(slides_[i].input, data_.headers[i]);
    }
    const auto layout_of = [&](size_t i) -> const TileLayout& { return layouts_[i]; };
    tumors_ = read_tumors(features_.annotations, data_.cohort, layout_of, monitor_);
  }

  std::vector<int32_t> tumor_tiles(size_t slide) const {
    const std::optional<Region>& tumor = tumors_[slide];
    if (!recipe_.reads_annotations || !tumor || tumor->empty()) return {};
    const std::vector<uint8_t> inside =
        tumor->label_tiles(layouts_[slide].corners, layouts_[slide].extent, features_.coverage);
    std::vector<int32_t> tiles;
    for (int32_t tile = 0; tile < std::ssize(inside); ++tile) {
      if (inside[tile] != 0) tiles.push_back(tile);
    }
    return tiles;
  }

  void make_bags() {
    bags_.emplace(data_, by_slide_ ? TrainingBags::Unit::kSlide : TrainingBags::Unit::kCase,
                  [&](size_t slide) { return tumor_tiles(slide); });
    if (features_.annotations.folder.empty()) return;
    if (!head_.tile_labels) {
      monitor_.note("annotations: they score localisation here, and are not trained on");
      return;
    }
    const int64_t annotated =
        std::ranges::count_if(bags_->bags(), [](const Bag& bag) { return !bag.tumor_tiles.empty(); });
    require(annotated > 0, "{}: no slide outside the test set has an annotated tile",
            features_.annotations.folder.string());
    monitor_.note(
        fmt::format("annotations: {} slides outside the test set have tile labels; {} trains on {:g} % of each fold's",
                    annotated, recipe_.name, 100 * features_.annotated_share));
  }

  void check_user_code() const {
    constexpr int64_t kUsualTiles = 16;
    const int64_t rows = recipe_.train ? 1 : recipe_.batch;  // A recipe's own steps may score each bag by itself.
    refuse_flat_loss(features_.losses.slide_loss, device(), {.rows = rows, .classes = head_.outputs}, "slide loss");
    refuse_flat_loss(features_.losses.tile_loss, device(), {.rows = kUsualTiles, .classes = 2}, "tile loss");
    refuse_faulty_head(recipe_, head_, target_named(task_.target));
    refuse_flat_recipe(recipe_, task_);
  }

  std::string features_digest() const {
    std::string text;
    for (size_t i = 0; i < slides_.size(); ++i) {
      const FeatureHeader& header = data_.headers[i];
      const std::filesystem::path& path = slides_[i].input.path;
      text += fmt::format("{} {} {} {}\n", header.tiles, header.width,
                          header.settings.empty() ? sampled_bytes(path) : header.settings, file_size(path));
    }
    return digest(text);
  }

  std::string annotations_digest() const {
    if (features_.annotations.folder.empty()) return "";
    std::string text;
    for (size_t i = 0; i < slides_.size(); ++i)
      text += fmt::format("{} {}\n", tumors_[i] ? tumors_[i]->area() : -1, layouts_[i].slide_mpp);
    for (const Bag& bag : bags_->bags()) {
      for (const int32_t tile : bag.tumor_tiles) text += fmt::format("{} ", tile);
      text += "\n";
    }
    return digest(text);
  }

  void load_bags(size_t first_fold) {
    store_ = bags_->load(device(), cache_, recipe_.batch, /*keep_on_host=*/&cache_ != &own_cache_);
    folds_to_train_ = options_.only_folds.empty() ? folds_.size() - first_fold : options_.only_folds.size();
    monitor_.progress({"train", 0, 0, "epochs"});
  }

  TrainOptions options_;
  const FeatureOptions& features_;
  const Monitor& monitor_;
  FeatureCache own_cache_;
  FeatureCache& cache_;
  Recipe recipe_;
  FeatureCohort data_;
  const std::vector<LabelledSlide>& slides_;
  std::vector<TileLayout> layouts_;  // Read only for annotations.
  bool by_slide_ = false;
  std::vector<Fold> folds_;
  HeadTask task_{};
  HeadConfig head_;
  std::vector<std::optional<Region>> tumors_;
  std::optional<TrainingBags> bags_;
  std::optional<Compute> compute_;                 // Opened once the inputs are known to be sound.
  std::unique_ptr<BagStore> store_;                // Loaded when the first fold needs training.
  size_t folds_to_train_ = 0, folds_trained_ = 0;  // By this process.
  int64_t epochs_run_ = 0;
};

}  // namespace

void check_recipe_options(TrainOptions options, const FeatureOptions& features) { choose_recipe(options, features); }

MetricsFile train_on_features(TrainOptions options, const FeatureOptions& features, const Monitor& monitor) {
  require(options.only_folds.empty(), "train_on_features() trains every fold");
  return train_folds_on_features(std::move(options), features, monitor).value();
}

std::optional<MetricsFile> train_folds_on_features(TrainOptions options, const FeatureOptions& features,
                                                   const Monitor& monitor, FeatureCache* shared) {
  return FeatureTrainer(std::move(options), features, monitor, shared).run();
}

}  // namespace milgrad
