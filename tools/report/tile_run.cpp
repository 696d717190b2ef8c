#include "milgrad/tools/report/tile_run.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"
#include "milgrad/models/tile_training.h"
#include "milgrad/tools/cohort/tile_model.h"
#include "milgrad/tools/report/run.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

TileRecipe parse_tile_recipe(const std::string& name) {
  if (name == "attention-contrastive") return TileRecipe::kAttentionContrastive;
  if (name == "attention") return TileRecipe::kAttention;
  if (name == "tile-baseline") return TileRecipe::kTileBaseline;
  fail<UsageError>("from tiles or slides, --recipe must be attention-contrastive, attention or tile-baseline, not '{}'",
                   name);
}

// Also fills in what `options` left to the recipe.
TileTraining choose_tile_training(TrainOptions& options, const TileRunOptions& tiles) {
  if (options.recipe.empty()) options.recipe = "attention-contrastive";
  TileTraining training = TileTraining::of(parse_tile_recipe(options.recipe), tiles.backbone, options.as_published);
  options.settle(training.epochs, training.patience, training.rule, training.net.dropout);
  training.net.deep_head = tiles.deep_head;
  if (tiles.bag_loss) training.loss.bag_loss = tiles.bag_loss;
  const int bag_size = training.bags.bag_size = tiles.bag_size.value_or(training.bags.bag_size);
  const int batch = training.bags.bags_a_step = tiles.batch.value_or(training.bags.bags_a_step);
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

class TileRun {
 public:
  TileRun(TrainOptions options, const TileRunOptions& tiles, const TileDataset& data, const Monitor& monitor)
      : options_(std::move(options)),
        tiles_(tiles),
        data_(data),
        monitor_(monitor),
        cohort_(data.cohort),
        training_(choose_tile_training(options_, tiles)),
        folds_(plan()),
        compute_(options_.compute, Work::kTraining, monitor),
        trunk_(load_trunk(tiles, monitor)),
        source_(tile_source(data.patients, data.tile_size, tiles.macenko, compute_.device())),
        run_(options_.out, settings(), options_.overwrite, tiles.only_folds) {
    training_.net.classes = std::ssize(cohort_.classes);
  }

  std::optional<MetricsFile> run() {
    if (run_.finished()) {
      monitor_.note(fmt::format("{}: this run is finished; --overwrite trains it again", options_.out.string()));
      return MetricsFile(run_.metrics_path());
    }
    if (!exists(run_.work_folder())) data_.check_tiles(monitor_);
    std::vector<TrainedNetwork> networks;
    std::vector<double> best_epochs;
    for (int fold = 1; fold <= std::ssize(folds_); ++fold) {
      if (!tiles_.only_folds.empty() && std::ranges::count(tiles_.only_folds, fold) == 0) continue;
      networks.push_back(network(fmt::format("fold{}", fold), folds_[fold - 1], training_.epochs, fold));
      best_epochs.push_back(networks.back().best().epoch);
      monitor_.note(fmt::format("fold{}: kept epoch {}", fold, best_epochs.back()));
    }
    if (!tiles_.only_folds.empty()) return std::nullopt;

    std::vector<size_t> everyone, test;
    for (size_t row = 0; row < cohort_.slides.size(); ++row) {
      (cohort_.slides[row].subset == Subset::kTest ? test : everyone).push_back(row);
    }
    const TrainedNetwork deployed = network("final", {everyone}, static_cast<int>(std::ceil(median(best_epochs))), 0);
    const TileModel description{training_.net, data_.tile_size, training_.bags.bag_size, tiles_.macenko};
    Results results;
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      const TileNet net = description.load(compute_.device(), std::exchange(networks[fold].weights, {}));
      results.folds.push_back({score(net, folds_[fold].validation, fmt::format("fold{}, validation", fold + 1)),
                               score(net, test, fmt::format("fold{}, test", fold + 1)),
                               networks[fold].best().validation_loss});
    }
    results.test = score(description.load(compute_.device(), deployed.weights), test, "final, test");
    Model model{{.recipe = options_.recipe, .identity = {.mpp = data_.mpp}, .tiling = data_.tiling}};
    description.describe_in(model.info);
    model.add_member(deployed.weights);
    run_.finish(model, results, cohort_, monitor_.command);
    return MetricsFile(run_.metrics_path());
  }

 private:
  std::vector<Fold> plan() {
    // A bag has a fixed size, so a patient's number of tiles is no shortcut here.
    std::vector<Fold> folds = plan_folds(cohort_, {}, options_, monitor_);
    for (const int fold : tiles_.only_folds) {
      if (fold < 1 || fold > std::ssize(folds)) fail<UsageError>("--only-fold must be from 1 to {}", folds.size());
    }
    return folds;
  }

  Settings settings() const {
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

  std::vector<TilePatient> patients_of(const std::vector<size_t>& rows) const {
    std::vector<TilePatient> patients(rows.size());
    std::ranges::transform(rows, patients.begin(), [&](size_t row) {
      return TilePatient{static_cast<int>(row), data_.patients[row].size(), cohort_.slides[row].label};
    });
    return patients;
  }

  TrainedNetwork network(const std::string& name, const Fold& fold, int epochs, int stream) {
    const std::filesystem::path checkpoint = run_.work_folder() / (name + ".checkpoint.safetensors");
    TrainedNetwork trained = run_.network(name, [&] { return train(name, fold, epochs, stream, checkpoint); });
    remove(checkpoint);
    return trained;
  }

  TrainedNetwork train(const std::string& name, const Fold& fold, int epochs, int stream,
                       const std::filesystem::path& checkpoint) const {
    Random seeds = Random(options_.seed).fork(1000 + stream);
    const profiler::Span setup("set up network");  // What is left when the stages of training are taken out.
    const TileNet net(compute_.device(), training_.net, seeds.bits(), stored_source(trunk_));
    TileTraining training = training_;
    training.epochs = epochs;
    training.seed = seeds.bits();
    training.chunk =
        chunk_within(tiles_.memory * 1e9, net, training.bags.bag_size * training.bags.bags_a_step, source_.size);
    require(chunk_within(free_memory_, net, training.chunk, source_.size) == training.chunk,
            "out of memory: {:.1f} GB are free, and a step may take {:g}; lower --memory", free_memory_ / 1e9,
            tiles_.memory);
    const TileHooks hooks{
        .save =
            [&](const StateDict& state) {
              compute_.save_tuning();
              write_safetensors(checkpoint, state);
            },
        .progress =
            [&](int epoch, bool validating, int64_t done, int64_t tiles) {
              const std::string stage =
                  fmt::format("{}, epoch {} of {}{}", name, epoch, epochs, validating ? ", validation" : "");
              monitor_.progress({stage, 1.0 * done / tiles, done, "tiles"});
            },
        .on_epoch =
            [&](const std::vector<TileEpoch>& history) {
              const TileEpoch& last = history.back();
              const std::string validation = fmt::format("; validation loss {:.4f}, average precision {:.3f}",
                                                         last.validation_loss, last.average_precision);
              monitor_.note(fmt::format("{}, epoch {}: loss {:.4f}{}", name, history.size(), last.training_loss,
                                        fold.validation.empty() ? "" : validation));
            }};
    if (exists(checkpoint)) monitor_.note(fmt::format("{}: resuming from {}", name, checkpoint.string()));
    TrainedNetwork trained;
    std::vector<TileEpoch> so_far;
    for (const TileEpoch& epoch :
         fit(net, training, source_, {patients_of(fold.train), patients_of(fold.validation)}, hooks,
             exists(checkpoint) ? std::optional(read_safetensors(checkpoint)) : std::nullopt)) {
      so_far.push_back(epoch);
      trained.history.push_back({1, static_cast<int>(so_far.size()), epoch.training_loss, epoch.validation_loss,
                                 best_epoch(so_far) + 1 == so_far.size()});
    }
    store(net.parameters(), trained.weights);
    return trained;
  }

  SlideResults score(const TileNet& net, const std::vector<size_t>& rows, const std::string& stage) const {
    const std::vector<PatientScore> scores =
        score_patients(net, source_, patients_of(rows), training_.bags.bag_size, [&](int64_t done, int64_t tiles) {
          monitor_.progress({stage, 1.0 * done / tiles, done, "tiles"});
        });
    SlideResults results(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) results[i] = {rows[i], scores[i].probabilities};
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
  Run run_;
};

}  // namespace

std::optional<MetricsFile> train_on_tiles(TrainOptions options, const TileRunOptions& tiles, const TileDataset& data,
                                          const Monitor& monitor) {
  return TileRun(std::move(options), tiles, data, monitor).run();
}

}  // namespace milgrad
