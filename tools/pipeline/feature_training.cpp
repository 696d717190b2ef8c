#include "milgrad/tools/pipeline/feature_training.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"
#include "milgrad/models/stored.h"
#include "milgrad/models/training/head_training.h"
#include "milgrad/tools/inference/feature_predictor.h"
#include "milgrad/tools/job/memory.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/pipeline/train.h"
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

// Also fills in what `options` left to the recipe.
Recipe choose_recipe(TrainOptions& options, const FeatureOptions& features) {
  if (options.recipe.empty())
    options.recipe = default_recipe(!features.annotations.folder.empty(), features.recipe_options);
  Recipe recipe = recipe_named(options.recipe);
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
  FeatureTrainer(TrainOptions options, const FeatureOptions& features, const Monitor& monitor)
      : options_(std::move(options)),
        features_(features),
        monitor_(monitor),
        recipe_(choose_recipe(options_, features)),
        data_(read_feature_cohort(features.features, options_.labels)),
        slides_(data_.cohort.slides),
        layouts_(slides_.size()),
        bag_of_(slides_.size(), kNoBag) {
    std::vector<int64_t> tiles(slides_.size());
    std::ranges::transform(data_.headers, tiles.begin(), &FeatureHeader::tiles);
    folds_ = plan_folds(data_.cohort, tiles, options_, monitor);
    head_ = recipe_.head_config(data_.headers[0].width, std::ssize(data_.cohort.classes));
    head_.tile_labels = recipe_.reads_annotations && features.annotated_share > 0;
    read_annotations();
    make_bags();
    compute_.emplace(options_.compute, Work::kTraining, monitor);
    check_user_code();
  }

  std::optional<MetricsFile> run() { return train_folds(options_, data_.cohort, folds_.size(), *this, monitor_); }

  Settings settings() const override {
    const auto text = [](auto value) { return fmt::format("{}", value); };
    Settings settings = training_settings(options_, data_.cohort, folds_);
    settings.insert({{"features", features_digest()},
                     {"annotations", annotations_digest()},
                     {"--precision", precision_name(device().info().precision)},
                     {"--annotated-share", text(features_.annotated_share)},
                     {"--coverage", text(features_.coverage)},
                     {"--balanced", text(features_.balanced)},
                     {"slide loss", loss_digest(features_.losses.slide_loss, device(), head_.outputs)},
                     {"tile loss", loss_digest(features_.losses.tile_loss, device(), 2)}});
    for (const RecipeOption& option : recipe_.options) {
      const bool is_flag = option.kind == RecipeOption::Kind::kFlag;
      settings["--" + option.name] = is_flag ? text(option.value != 0) : text(option.value);
    }
    if (recipe_.batch > 1) settings["--batch"] = text(recipe_.batch);
    if (!is_built_in(recipe_)) settings["the recipe's code"] = recipe_digest(recipe_, head_.inputs, head_.outputs);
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
    trained.history = train({.recipe = recipe,
                             .network = network,
                             .target = target_named(target_of(options_.labels)),
                             .bags = *store_,
                             .training = bags_of(folds_[fold].train),
                             .validation = bags_of(folds_[fold].validation),
                             .balanced = features_.balanced,
                             .annotated_share = features_.annotated_share,
                             .losses = features_.losses,
                             .progress = progress});
    store(network.parameters(), trained.weights);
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
    model.info.target = target_of(options_.labels);
    model.info.classes = data_.cohort.classes;
    model.info.tile_head = head_.tile_labels;
    for (const TrainedNetwork& network : folds) model.add_member(network.weights);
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
    const auto read_bag = [&](size_t slide) {
      return predictor.make_bag(data_.headers[slide].tiles,
                                [&](std::span<float> out) { read_features(slides_[slide].input.path, out); });
    };
    const auto result = [&](size_t slide, const Scores& scores) {
      return SlideResult::of(slide, predictor.on_slide(scores, layouts_[slide]), tumors_[slide]);
    };

    Results results{.folds = std::vector<FoldResults>(folds_.size())};
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      for (const size_t slide : folds_[fold].validation)
        results.folds[fold].validation.push_back(result(slide, predictor.score(read_bag(slide), fold)));
    }
    for (size_t slide = 0; slide < slides_.size(); ++slide) {
      if (slides_[slide].subset != Subset::kTest) continue;
      const Tensor bag = read_bag(slide);
      std::vector<Scores> members(folds_.size());
      for (size_t fold = 0; fold < folds_.size(); ++fold) {
        members[fold] = predictor.score(bag, fold);
        results.folds[fold].test.push_back(result(slide, members[fold]));
      }
      results.test.push_back(result(slide, mean_scores(members)));
    }
    return {results};
  }

 private:
  static constexpr int kNoBag = -1;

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

  // Test slides get no bag, so nothing of theirs can reach training.
  void make_bags() {
    for (size_t i = 0; i < slides_.size(); ++i) {
      if (slides_[i].subset == Subset::kTest) continue;
      bag_of_[i] = std::ssize(bags_);
      bag_files_.push_back(slides_[i].input.path);
      bags_.push_back({slides_[i].label, data_.headers[i].tiles, tumor_tiles(i), slides_[i].numbers});
    }
    if (features_.annotations.folder.empty()) return;
    if (!head_.tile_labels) {
      monitor_.note("annotations: they score localisation here, and are not trained on");
      return;
    }
    const int64_t annotated = std::ranges::count_if(bags_, [](const Bag& bag) { return !bag.tumor_tiles.empty(); });
    require(annotated > 0, "{}: no slide outside the test set has an annotated tile",
            features_.annotations.folder.string());
    monitor_.note(
        fmt::format("annotations: {} slides outside the test set have tile labels; {} trains on {:g} % of each fold's",
                    annotated, recipe_.name, 100 * features_.annotated_share));
  }

  std::vector<int> bags_of(const std::vector<size_t>& slides) const {
    std::vector<int> bags(slides.size());
    std::ranges::transform(slides, bags.begin(), [&](size_t slide) { return bag_of_[slide]; });
    return bags;
  }

  void check_user_code() const {
    constexpr int64_t kUsualTiles = 16;
    const int64_t rows = recipe_.train ? 1 : recipe_.batch;  // A recipe's own steps may score each bag by itself.
    refuse_flat_loss(features_.losses.slide_loss, device(), {.rows = rows, .classes = head_.outputs}, "slide loss");
    refuse_flat_loss(features_.losses.tile_loss, device(), {.rows = kUsualTiles, .classes = 2}, "tile loss");
    refuse_faulty_head(recipe_, head_);
    refuse_flat_recipe(recipe_, head_.inputs, head_.outputs);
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
    for (const Bag& bag : bags_) {
      for (const int32_t tile : bag.tumor_tiles) text += fmt::format("{} ", tile);
      text += "\n";
    }
    return digest(text);
  }

  void load_bags(size_t first_fold) {
    constexpr int64_t kKeptATile = 1024;  // The hidden and the attention layers' values, which the backward pass needs.
    for (size_t i = 0; i < slides_.size(); ++i) {
      const FeatureHeader& header = data_.headers[i];
      const int64_t values_a_tile = header.width + (bag_of_[i] == kNoBag ? 0 : kKeptATile);
      require_memory(device(), header.tiles * values_a_tile * size_of(device().info().storage),
                     fmt::format("{}, with {} tiles,", slides_[i].input.path.string(), header.tiles));
    }
    if (recipe_.batch > 1) {
      // Each tile's features are there twice, since they are packed.
      const int64_t values = BagStore::most_step_tiles(bags_, recipe_.batch) * (2 * head_.inputs + kKeptATile);
      require_memory(device(), values * size_of(device().info().storage),
                     fmt::format("--batch {}, with the largest bags,", recipe_.batch));
    }
    for (size_t i = 0; i < slides_.size(); ++i) {  // A bad test file is to be found now, not after training.
      if (bag_of_[i] != kNoBag) continue;
      std::vector<float> values(data_.headers[i].tiles * data_.headers[i].width);
      read_features(slides_[i].input.path, values);
    }
    const BagStore::Reader read = [this](int bag, std::span<float> out) { read_features(bag_files_[bag], out); };
    store_.emplace(device(), bags_, head_.inputs, read,
                   BagStore::default_budget(device(), bags_, head_.inputs, recipe_.batch));
    folds_to_train_ = options_.only_folds.empty() ? folds_.size() - first_fold : options_.only_folds.size();
    monitor_.progress({"train", 0, 0, "epochs"});
  }

  TrainOptions options_;
  const FeatureOptions& features_;
  const Monitor& monitor_;
  Recipe recipe_;
  FeatureCohort data_;
  const std::vector<LabelledSlide>& slides_;
  std::vector<TileLayout> layouts_;  // Read only for annotations.
  std::vector<int> bag_of_;          // By slide.
  std::vector<Fold> folds_;
  HeadConfig head_;
  std::vector<std::optional<Region>> tumors_;
  std::vector<Bag> bags_;
  std::vector<std::filesystem::path> bag_files_;
  std::optional<Compute> compute_;                 // Opened once the inputs are known to be sound.
  std::optional<BagStore> store_;                  // Loaded when the first fold needs training.
  size_t folds_to_train_ = 0, folds_trained_ = 0;  // By this process.
  int64_t epochs_run_ = 0;
};

}  // namespace

MetricsFile train_on_features(TrainOptions options, const FeatureOptions& features, const Monitor& monitor) {
  require(options.only_folds.empty(), "train_on_features() trains every fold");
  return train_folds_on_features(std::move(options), features, monitor).value();
}

std::optional<MetricsFile> train_folds_on_features(TrainOptions options, const FeatureOptions& features,
                                                   const Monitor& monitor) {
  return FeatureTrainer(std::move(options), features, monitor).run();
}

}  // namespace milgrad
