#include "milgrad/tools/pipeline/pixel_training.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/end_to_end/tile_training.h"
#include "milgrad/models/statistics.h"
#include "milgrad/models/stored.h"
#include "milgrad/tools/inference/tile_model.h"
#include "milgrad/tools/pipeline/train.h"
#include "milgrad/tools/pipeline/user_code.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

// Also fills in what `options` left to the recipe.
TileTraining choose_tile_training(TrainOptions& options, const TileRunOptions& tiles) {
  if (options.recipe.empty()) options.recipe = kTileRecipeNames[0];
  options.decision.calibrate = false;  // No patient is out of fold for the network that is trained anew.
  TileTraining training = TileTraining::of(tile_recipe_named(options.recipe), tiles.backbone, options.as_published);
  options.settle(training.epochs, training.patience, training.rule, training.net.dropout);
  training.net.deep_head = tiles.deep_head;
  if (tiles.bag_loss) training.loss.bag_loss = tiles.bag_loss;
  const int bag_size = tiles.bag_size.value_or(training.bags.bag_size);
  const int batch = options.batch.value_or(training.bags.bags_a_step);
  training.bags.bag_size = bag_size;
  training.bags.bags_a_step = batch;
  if (tiles.backbone != "vgg19" && tiles.backbone != "resnet18" && tiles.backbone != "resnet50") {
    fail<UsageError>("--backbone must be vgg19, resnet18 or resnet50, not '{}'", tiles.backbone);
  }
  if (std::min(bag_size, batch) < 1 || int64_t{bag_size} * batch > 65536) {
    fail<UsageError>("--bag-size and --batch must make a step of 1 to 65536 tiles");
  }
  if (!training.net.attention && bag_size != 1) fail<UsageError>("tile-baseline has no bags: --batch counts its tiles");
  if (training.loss.contrast == Contrast::kBags && batch < 2)
    fail<UsageError>("the contrastive loss needs a --batch of 2 or more");
  if (!(tiles.memory > 0)) fail<UsageError>("--memory must be positive");
  return training;
}

// Without ImageNet's classifier, which is most of VGG19's file.
StateDict load_trunk(const TileRunOptions& tiles, const Monitor& monitor) {
  const profiler::Span stage("load encoder");
  StateDict trunk = load_weights(tiles.weights.empty() ? "timm/" + tiles.backbone + ".tv_in1k" : tiles.weights,
                                 monitor.downloading());
  std::erase_if(trunk.tensors, [](const auto& entry) {
    return std::ranges::any_of(std::array{"classifier.", "pre_logits.", "head.", "fc."},
                               [&](const char* prefix) { return entry.first.starts_with(prefix); });
  });
  return trunk;
}

class PixelTrainer : public FoldTrainer {
 public:
  PixelTrainer(TrainOptions options, const TileRunOptions& tiles, const TileDataset& data, const Monitor& monitor)
      : options_(std::move(options)),
        tiles_(tiles),
        data_(data),
        monitor_(monitor),
        cohort_(data.cohort),
        training_(choose_tile_training(options_, tiles)),
        folds_(plan_folds(cohort_, {}, options_, monitor)),  // Bags have one size, so tile counts are no shortcut.
        compute_(options_.compute, Work::kTraining, monitor),
        trunk_(load_trunk(tiles, monitor)),
        source_(tile_source(data.patients, {.size = data.tile_size, .macenko = tiles.macenko}, compute_.device())) {
    training_.net.classes = std::ssize(cohort_.classes);
    training_.ranks = tiles.ranks;
  }

  // Rank 0 alone looks at the folder, and tells the others which network to train next.
  std::optional<MetricsFile> run() {
    if (!tiles_.ranks) return lead();
    Settings own = settings();
    own["--out"] = weakly_canonical(absolute(options_.out) / "");
    own["--device"] = compute_.device().info().on_host ? "cpu" : "cuda";
    const std::string differences =
        settings_differences(own, settings_from_json(tiles_.ranks->text_of(0, settings_to_json(own)), "rank 0"));
    require(differences.empty(), "this rank differs from rank 0: it has {}", differences);
    if (tiles_.ranks->rank() > 0) {
      for (Order order = agree({}); order.epochs > 0; order = agree({})) train(order, {});
      return std::nullopt;
    }
    monitor_.note(fmt::format("ranks: {} share each step", tiles_.ranks->size()));
    std::optional<MetricsFile> metrics = lead();
    agree({});
    return metrics;
  }

  Settings settings() const override {
    const auto text = [](auto value) { return fmt::format("{}", value); };
    Settings settings = training_settings(options_, cohort_, folds_);
    settings.insert({{"tiles", data_.digest()},
                     {"--weights", fingerprint(trunk_)},
                     {"--precision", precision_name(compute_.device().info().precision)},
                     {"--backbone", tiles_.backbone},
                     {"--deep-head", text(tiles_.deep_head)},
                     {"--macenko", text(tiles_.macenko)},
                     {"--tile-size", text(data_.tile_size)},
                     {"--mpp", text(data_.mpp)},
                     {"--bag-size", text(training_.bags.bag_size)},
                     {"--batch", text(training_.bags.bags_a_step)},
                     {"--memory", text(tiles_.memory)}});
    settings["bag loss"] = loss_digest(tiles_.bag_loss, compute_.device(), cohort_.classes.size());
    return settings;
  }

  std::vector<std::filesystem::path> inputs() const override { return {tiles_.weights}; }

  std::vector<std::string> slide_ids(size_t row) const override {
    std::vector<std::string> ids;
    for (const TiledSlide& slide : data_.patients[row].slides) ids.push_back(slide.input.id);
    return ids;
  }

  TrainedNetwork train_fold(size_t fold, const OutputFolder& folder) override {
    if (!exists(folder.path() / "folds")) data_.check_tiles(monitor_);
    return lead_training({.fold = static_cast<int>(fold + 1), .epochs = training_.epochs}, folder);
  }

  // One network on all training patients, for as long as the folds typically needed.
  Model deploy(const std::vector<TrainedNetwork>& folds, RunFolder& run) override {
    std::vector<double> best_epochs(folds.size());
    std::ranges::transform(folds, best_epochs.begin(), [](const TrainedNetwork& fold) { return fold.best().epoch; });
    const Order order{.fold = kFinal, .epochs = static_cast<int>(std::ceil(median(best_epochs)))};
    const TrainedNetwork deployed = run.network(order.name(), [&] { return lead_training(order, run.folder()); });
    Model model{.info = {.recipe = options_.recipe,
                         .classes = cohort_.classes,
                         .identity = {.mpp = data_.mpp},
                         .tiling = data_.tiling}};
    description().describe_in(model.info);
    model.add_member(deployed.weights);
    return model;
  }

  Scored score(const Model& model, const std::vector<TrainedNetwork>& folds) override {
    const std::vector<size_t> test = test_rows();
    Scored scored;
    for (size_t fold = 0; fold < folds.size(); ++fold) {
      const TileNet net = description().load(compute_.device(), folds[fold].weights);
      release_mapped_pages(folds[fold].weights.tensors.begin()->second.owner);  // The network has its own copy.
      scored.slides.folds.push_back(
          {.validation = score_rows(net, folds_[fold].validation, fold_name(fold) + ", validation"),
           .test = score_rows(net, test, fold_name(fold) + ", test")});
    }
    const TileNet net = description().load(compute_.device(), model.weights, Model::member_prefix(0));
    scored.slides.test = score_rows(net, test, "final, test");
    if (cohort_.classes.size() == 2) scored.own_scores = score_rows(net, training_rows(), "final, threshold");
    scored.cases = as_cases(scored.slides, cohort_);
    return scored;
  }

 private:
  static constexpr int kFinal = 0;

  // What rank 0 tells the others to train. One without epochs ends their work.
  struct Order {
    int fold = kFinal;  // Or a fold, from 1.
    int epochs = 0;
    bool resumes = false;
    bool aside = false;  // Whether the run works aside, to replace an earlier one.

    std::string name() const { return fold == kFinal ? "final" : fold_name(fold - 1); }
    std::string checkpoint() const { return RunFolder::checkpoint_of(name()); }
  };

  Order agree(const Order& order) const {
    std::array<double, 4> fields{1.0 * order.fold, 1.0 * order.epochs, order.resumes ? 1.0 : 0.0,
                                 order.aside ? 1.0 : 0.0};
    if (tiles_.ranks) tiles_.ranks->sum(fields);
    return {static_cast<int>(fields[0]), static_cast<int>(fields[1]), fields[2] != 0, fields[3] != 0};
  }

  std::optional<MetricsFile> lead() {
    refuse_flat_loss(tiles_.bag_loss, compute_.device(),
                     {.rows = training_.bags.bags_a_step, .classes = training_.net.classes}, "bag loss");
    return train_folds(options_, cohort_, folds_, *this, monitor_);
  }

  TileModel description() const { return {training_.net, data_.tile_size, training_.bags.bag_size, tiles_.macenko}; }

  std::vector<size_t> rows_where(const std::function<bool(Subset)>& wanted) const {
    std::vector<size_t> found;
    for (size_t row = 0; row < cohort_.slides.size(); ++row) {
      if (wanted(cohort_.slides[row].subset)) found.push_back(row);
    }
    return found;
  }
  std::vector<size_t> training_rows() const {
    return rows_where([](Subset subset) { return subset != Subset::kTest; });
  }
  std::vector<size_t> test_rows() const {
    return rows_where([](Subset subset) { return subset == Subset::kTest; });
  }

  std::vector<TilePatient> patients_of(const std::vector<size_t>& rows) const {
    std::vector<TilePatient> patients(rows.size());
    std::ranges::transform(rows, patients.begin(), [&](size_t row) {
      return TilePatient{static_cast<int>(row), data_.patients[row].size(), cohort_.slides[row].label};
    });
    return patients;
  }

  TrainedNetwork lead_training(Order order, const OutputFolder& folder) const {
    order.resumes = folder.has(order.checkpoint());
    order.aside = folder.works_aside();
    return train(agree(order), [&](const StateDict& state) {
      compute_.save_tuning();
      write_safetensors(folder.file(order.checkpoint()), state);
    });
  }

  // Only rank 0 has a way to `save`.
  TrainedNetwork train(const Order& order, const std::function<void(const StateDict&)>& save) const {
    const std::string name = order.name();
    const Fold fold = order.fold == kFinal ? Fold{training_rows()} : folds_[order.fold - 1];
    const std::filesystem::path checkpoint =
        (order.aside ? OutputFolder::aside_path(options_.out) : options_.out) / order.checkpoint();
    Random seeds = fold_seeds(options_.seed, order.fold);
    const profiler::Span setup("set up network");  // What is left when the stages of training are taken out.
    const TileNet net(compute_.device(), training_.net, seeds.bits(), stored_source(trunk_));
    TileTraining training = training_;
    training.epochs = order.epochs;
    training.seed = seeds.bits();
    const int ranks = tiles_.ranks ? tiles_.ranks->size() : 1;
    const int step_tiles = (training.bags.bag_size * training.bags.bags_a_step + ranks - 1) / ranks;
    training.chunk = chunk_within(tiles_.memory * 1e9, net, step_tiles, source_.size);
    require(chunk_within(free_memory_, net, training.chunk, source_.size) == training.chunk,
            "out of memory: {:.1f} GB are free, and a step may take {:g}; lower --memory", free_memory_ / 1e9,
            tiles_.memory);
    const TileHooks hooks{.save = save,
                          .progress =
                              [&](int epoch, TilePass pass, int64_t done, int64_t tiles) {
                                const bool validating = pass == TilePass::kValidation;
                                const std::string stage = fmt::format("{}, epoch {} of {}{}", name, epoch, order.epochs,
                                                                      validating ? ", validation" : "");
                                monitor_.progress({stage, 1.0 * done / tiles, done, "tiles"});
                              },
                          .on_epoch =
                              [&](const std::vector<TileEpoch>& history) {
                                const TileEpoch& last = history.back();
                                const std::string validation =
                                    fmt::format("; validation loss {:.4f}, average precision {:.3f}",
                                                last.validation_loss, last.average_precision);
                                monitor_.note(fmt::format("{}, epoch {}: loss {:.4f}{}", name, history.size(),
                                                          last.training_loss, fold.stopping.empty() ? "" : validation));
                              }};
    if (order.resumes) monitor_.note(fmt::format("{}: resuming from {}", name, checkpoint.string()));
    TrainedNetwork trained;
    std::vector<TileEpoch> so_far;
    for (const TileEpoch& epoch :
         fit(net, training, source_, {patients_of(fold.train), patients_of(fold.stopping)}, hooks,
             order.resumes ? std::optional(read_safetensors(checkpoint)) : std::nullopt)) {
      so_far.push_back(epoch);
      trained.history.push_back({1, static_cast<int>(so_far.size()), epoch.training_loss, epoch.validation_loss,
                                 best_epoch(so_far) + 1 == so_far.size()});
    }
    store(net.parameters(), trained.weights);
    return trained;
  }

  SlideResults score_rows(const TileNet& net, const std::vector<size_t>& rows, const std::string& stage) const {
    const std::vector<Scores> scores =
        score_patients(net, source_, patients_of(rows), training_.bags.bag_size, [&](int64_t done, int64_t tiles) {
          monitor_.progress({stage, 1.0 * done / tiles, done, "tiles"});
        });
    SlideResults results(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) results[i] = {rows[i], scores[i].predictions};
    return results;
  }

  TrainOptions options_;
  const TileRunOptions& tiles_;
  const TileDataset& data_;
  const Monitor& monitor_;
  Cohort cohort_;
  TileTraining training_;
  std::vector<Fold> folds_;
  Compute compute_;
  double free_memory_ = static_cast<double>(compute_.device().backend().free_memory());  // Before any fold takes some.
  StateDict trunk_;
  TileSource source_;
};

}  // namespace

std::optional<MetricsFile> train_on_tiles(TrainOptions options, const TileRunOptions& tiles, const TileDataset& data,
                                          const Monitor& monitor) {
  return PixelTrainer(std::move(options), tiles, data, monitor).run();
}

}  // namespace milgrad
