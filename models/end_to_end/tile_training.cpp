#include "milgrad/models/end_to_end/tile_training.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "milgrad/engine/distributed/data_parallel.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/ranking.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

// The cross-entropy and average precision of patients' probabilities. Of more than two classes, each counts against
// the rest.
std::pair<float, float> validation_figures(const std::vector<Scores>& scores,
                                           const std::vector<TilePatient>& patients) {
  constexpr double kLeastProbability = 1e-30;  // Keeps the logarithm finite.
  const int classes = std::ssize(scores.at(0).predictions), first = classes == 2 ? 1 : 0;
  std::vector<int> labels;
  double loss = 0, precision = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    labels.push_back(patients[i].label);
    loss -= std::log(std::max(scores[i].predictions.at(labels[i]), kLeastProbability));
  }
  for (int c = first; c < classes; ++c) {
    std::vector<double> column(scores.size());
    for (size_t i = 0; i < scores.size(); ++i) column[i] = scores[i].predictions[c];
    precision += Ranking(column, labels, c).average_precision();
  }
  return {loss / std::ssize(scores), precision / (classes - first)};
}

StoredTensor history_tensor(const std::vector<TileEpoch>& history) {
  std::vector<float> values;
  for (const TileEpoch& epoch : history) {
    values.insert(values.end(), {epoch.training_loss, epoch.validation_loss, epoch.average_precision});
  }
  return StoredTensor::from_floats({std::ssize(history), 3}, values);
}

std::vector<TileEpoch> stored_history(const StoredTensor& tensor) {
  const std::vector<float> values = tensor.floats();
  std::vector<TileEpoch> history;
  for (size_t i = 0; i + 2 < values.size(); i += 3) history.push_back({values[i], values[i + 1], values[i + 2]});
  return history;
}

const char* first_to_overflow(const TileNetOutput& output) {
  const auto broken = [](const Tensor& x) { return x && first_non_finite(x.floats()) >= 0; };
  if (broken(output.features)) return "the tiles' features";
  if (broken(output.scores)) return "the attention scores";
  return "the bags' vectors or logits";
}

// All randomness is a function of the seed, the epoch and the step, so a checkpoint holds no generator.
class TileTrainer {
 public:
  TileTrainer(const TileNet& net, const TileTraining& options, const TileSource& source, const TileSplit& split,
              const TileHooks& hooks)
      : net_(net),
        options_(options),
        source_(source),
        split_(split),
        hooks_(hooks),
        device_(net.parameters().device()),
        optimizer_(net.parameters(), options.rule) {
    if (!options.ranks) return;
    if (net.uses_batch_statistics()) {
      fail<UsageError>(
          "a ResNet's tile-baseline normalises by its whole batch, so ranks can't share its steps; give each process a "
          "fold with --only-fold, or add --deep-head");
    }
    parallel_.emplace(options.ranks, net.parameters(), optimizer_);
  }

  void resume(const StateDict& checkpoint) {
    require(checkpoint.metadata.contains("tuning"), "{}: this is not a checkpoint", checkpoint.source);
    device_.backend().adopt_tuning(checkpoint.metadata.at("tuning"));
    load(net_.parameters(), checkpoint, "now.");
    for (const auto& [name, moment] : optimizer_.moments()) moment.assign(checkpoint.floats(name, moment.shape()));
    for (const auto& [name, tensor] : checkpoint.tensors) {
      if (name.starts_with("best.")) best_.tensors[name] = StoredTensor::from_floats(tensor.shape, tensor.floats());
      if (name == "history") history_ = stored_history(tensor);
      if (name == "losses") losses_ = tensor.floats();
    }
  }

  std::vector<TileEpoch> run() {
    while (epoch() <= options_.epochs &&
           (history_.empty() || history_.size() <= best_epoch(history_) + options_.patience)) {
      train();
      history_.push_back(validate());
      losses_.clear();
      if (!split_.validation.empty() && best_epoch(history_) + 1 == history_.size()) {
        store(net_.parameters(), best_, "best.");
      }
      save();
      if (hooks_.on_epoch) hooks_.on_epoch(history_);
    }
    if (!best_.tensors.empty()) load(net_.parameters(), best_, "best.");
    return history_;
  }

 private:
  static constexpr int kPlanStream = 0, kDropoutStream = 1;  // Of the seed's random numbers.

  int epoch() const { return std::ssize(history_) + 1; }

  void train() {
    const profiler::Span stage("train");
    const std::vector<TileBatch> batches =
        plan_epoch(split_.training, options_.bags, epoch() - 1, Random(options_.seed).fork(kPlanStream));
    require(losses_.size() <= batches.size(), "the checkpoint is of other tiles");
    optimizer_.set_steps(history_.size() * batches.size() + losses_.size());
    const int64_t full = batches[0].tiles.size(), tiles = full * (batches.size() - 1) + batches.back().tiles.size();
    std::vector<TileBatch> own(batches.begin() + losses_.size(), batches.end());
    for (TileBatch& batch : own) {
      if (parallel_) batch.tiles = parallel_->own(batch.tiles);
    }
    TileFeed feed(device_, source_, own);
    while (losses_.size() < batches.size()) {
      Tensor rgb;
      saving_on_failure([&] {
        if (hooks_.progress) hooks_.progress(epoch(), TilePass::kTraining, full * std::ssize(losses_), tiles);
        rgb = feed.next();
      });
      losses_.push_back(step(rgb, batches[losses_.size()].labels));
    }
  }

  float step(const Tensor& rgb, const std::vector<int32_t>& bag_labels) {
    const Tensor labels = Tensor::empty(device_, {std::ssize(bag_labels)}, DType::kI32);
    device_.backend().upload(labels.buffer().data, bag_labels.data(), labels.bytes());
    Noise noise(Random(options_.seed).fork(kDropoutStream).bits(), optimizer_.clock());
    Tensor maps = net_.maps(rgb, noise, options_.chunk);
    if (parallel_) maps = parallel_->join(maps, labels.size() * options_.bags.bag_size);
    const TileNetOutput output = net_.classify(net_.embed_maps(maps, noise), labels.size(), noise);
    maps = {};  // So that the backward pass can free them.
    const Tensor loss = options_.loss(output, labels);
    if (parallel_) {
      parallel_->backward(loss);
    } else {
      backward(loss);
    }
    optimizer_.step();
    const float value = loss.item();
    if (std::isfinite(value)) return value;
    diverged(fmt::format("the loss is {}: {} overflowed", value, first_to_overflow(output)));
  }

  TileEpoch validate() {
    TileEpoch record{std::reduce(losses_.begin(), losses_.end()) / std::ssize(losses_), NAN, NAN};
    if (split_.validation.empty()) return record;
    std::tie(record.validation_loss, record.average_precision) =
        validation_figures(validation_scores(), split_.validation);
    return record;
  }

  // Each rank scores its turn of the patients, and has zeros for the others until the sum.
  std::vector<Scores> validation_scores() const {
    const size_t first = parallel_ ? options_.ranks->rank() : 0, stride = parallel_ ? options_.ranks->size() : 1;
    std::vector<TilePatient> own;
    for (size_t i = first; i < split_.validation.size(); i += stride) own.push_back(split_.validation[i]);
    std::vector<Scores> scores(split_.validation.size(), {std::vector<double>(net_.config().classes)});
    bool scoring = true;  // A failure of the network itself must not replace a checkpoint.
    std::exception_ptr stop;
    const TileProgress progress = [&](int64_t done, int64_t tiles) {
      scoring = false;
      if (hooks_.progress) hooks_.progress(epoch(), TilePass::kValidation, done, tiles);
      scoring = true;
    };
    on_every_rank([&] {
      try {
        std::vector<Scores> own_scores = score_patients(net_, source_, own, options_.bags.bag_size, progress);
        for (size_t i = 0; i < own_scores.size(); ++i) scores[first + i * stride] = std::move(own_scores[i]);
      } catch (...) {
        if (scoring) throw;
        stop = std::current_exception();
      }
    });
    saving_on_failure([&] {
      if (stop) std::rethrow_exception(stop);
    });
    for (Scores& score : scores) {
      if (parallel_) options_.ranks->sum(score.predictions);
    }
    return scores;
  }

  void on_every_rank(const std::function<void()>& work) const {
    if (parallel_) {
      all_or_none(*options_.ranks, work);
    } else {
      work();
    }
  }

  void saving_on_failure(const std::function<void()>& work) const {
    try {
      on_every_rank(work);
    } catch (...) {
      on_every_rank([&] { save(); });  // The first rank to leave ends the job, so none may leave before this is done.
      throw;
    }
  }

  void save() const {
    if (parallel_ && options_.ranks->rank() > 0) return;
    const profiler::Span stage("checkpoint");
    StateDict checkpoint = best_;
    store(net_.parameters(), checkpoint, "now.");
    for (const auto& [name, moment] : optimizer_.moments()) checkpoint.tensors[name] = to_stored(moment);
    // A gradient can overflow under a finite loss, and that must not replace a good checkpoint.
    for (const auto& [name, tensor] : checkpoint.tensors) {
      const std::span values(reinterpret_cast<const float*>(tensor.bytes.data()), tensor.count());
      if (first_non_finite(values) >= 0) diverged(fmt::format("'{}' is not finite", name));
    }
    checkpoint.tensors["history"] = history_tensor(history_);
    checkpoint.tensors["losses"] = StoredTensor::from_floats({std::ssize(losses_)}, losses_);
    checkpoint.metadata["tuning"] = device_.backend().tuning();
    if (hooks_.save) hooks_.save(std::move(checkpoint));
  }

  [[noreturn]] void diverged(const std::string& cause) const {
    fail("training diverged by step {}: {}. No checkpoint was overwritten; try a learning rate under {}",
         optimizer_.clock().item(), cause, options_.rule.rate);
  }

  const TileNet& net_;
  const TileTraining& options_;
  const TileSource& source_;
  const TileSplit& split_;
  const TileHooks& hooks_;
  Device device_;
  Optimizer optimizer_;
  std::optional<DataParallel> parallel_;

  std::vector<TileEpoch> history_;  // Of the finished epochs.
  std::vector<float> losses_;       // Of the finished steps of this one.
  StateDict best_;
};

}  // namespace

size_t best_epoch(const std::vector<TileEpoch>& history) {
  if (std::isnan(history.at(0).validation_loss)) return history.size() - 1;
  const auto merit = [](const TileEpoch& epoch) { return std::pair(epoch.average_precision, -epoch.validation_loss); };
  return std::ranges::max_element(history, std::less(), merit) - history.begin();
}

std::vector<TileEpoch> fit(const TileNet& net, const TileTraining& options, const TileSource& source,
                           const TileSplit& split, const TileHooks& hooks, std::optional<StateDict> checkpoint) {
  TileTrainer trainer(net, options, source, split, hooks);
  if (checkpoint) trainer.resume(*checkpoint);
  checkpoint.reset();  // Unmaps its file.
  return trainer.run();
}

}  // namespace milgrad
