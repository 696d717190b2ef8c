#include "milgrad/tools/capi/milgrad.h"

#include <array>
#include <cstdio>
#include <mutex>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/inference/predictor.h"
#include "milgrad/tools/metrics/metrics.h"

namespace milgrad {
namespace {

constexpr int64_t kMostTiles = int64_t{1} << 24, kMostWidth = 1 << 20;
constexpr int32_t kMostTileSize = 1 << 14;

struct Cancelled {};  // Not a std::runtime_error, which would count as the slide's failure.

// Fixed in size, so that keeping a message can't fail.
thread_local std::array<char, 4096> last_message{};
thread_local bool in_callback = false;

template <class Work>
milgrad_status guarded(const Work& work) noexcept {
  const auto end = [](milgrad_status status, const char* message) {
    std::snprintf(last_message.data(), last_message.size(), "%s", message);
    return status;
  };
  try {
    work();
    return end(MILGRAD_OK, "");
  } catch (const Cancelled&) {
    return end(MILGRAD_CANCELLED, "cancelled");
  } catch (const UsageError& error) {
    return end(MILGRAD_WRONG_USAGE, error.what());
  } catch (const std::bad_alloc&) {
    return end(MILGRAD_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return end(std::string_view(error.what()).starts_with("out of memory") ? MILGRAD_OUT_OF_MEMORY : MILGRAD_FAILED,
               error.what());
  } catch (...) {
    return end(MILGRAD_FAILED, "the progress callback threw an exception");
  }
}

template <class Pointee>
void expect_pointer(const Pointee* pointer, const char* name) {
  if (pointer == nullptr) fail<UsageError>("`{}` is null", name);
}

void expect_count(int64_t count, int64_t most, const char* name) {
  if (count < 1 || count > most) fail<UsageError>("`{}` must be from 1 to {}, not {}", name, most, count);
}

// The caller's thread gets its own setting back, since it may use OpenMP too.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { set_cpu_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_cpu_threads(outer_); }

 private:
  int outer_ = cpu_threads();
};

// Owns what its milgrad_result points to.
class OwningResult : public milgrad_result {
 public:
  OwningResult(SlideScores scores, const ModelInfo& model) : milgrad_result(), scores_(std::move(scores)) {
    const auto data_or_null = [](const auto& values) { return values.empty() ? nullptr : values.data(); };
    for (const Point& corner : scores_.layout.corners) corners_.insert(corners_.end(), {corner.x, corner.y});
    if (model.has_classes()) {
      classes = std::ssize(scores_.predictions);
      prediction = predicted_class(scores_.predictions, model.threshold);
      probabilities = scores_.predictions.data();
      value = NAN;
    } else {
      prediction = -1;
      value = scores_.predictions[0];
    }
    tiles = scores_.tiles;
    attention = data_or_null(scores_.attention);
    evidence = data_or_null(scores_.evidence);
    tile_probability = data_or_null(scores_.tile_probability);
    corners = data_or_null(corners_);
    tile_extent = scores_.layout.extent;
    unchecked = data_or_null(scores_.unchecked);
    disagreement = scores_.disagreement;
    unfamiliar = std::isnan(scores_.unfamiliarity) ? -1 : int32_t{scores_.unfamiliar()};
    unfamiliarity = scores_.unfamiliarity;
    tile_unfamiliarity = data_or_null(scores_.tile_unfamiliarity);
  }

 private:
  SlideScores scores_;
  std::vector<int64_t> corners_;
};

SlideScores score_one_file(Predictor& predictor, const char* path) {
  std::optional<SlideScores> found;
  std::optional<std::string> failure;
  const auto expect_first = [&] {
    if (found || failure) throw std::invalid_argument(fmt::format("{}: holds more than one slide", path));
  };
  const auto scored = [&](const std::string&, const SlideScores& scores) {
    expect_first();
    found = scores;
  };
  const auto failed = [&](const std::string&, const std::string& reason) {
    expect_first();
    failure = reason;
  };
  predictor.predict({path}, {scored, failed});
  require(found.has_value(), "{}", failure.value_or(fmt::format("{}: holds no slide", path)));
  return *std::move(found);
}

}  // namespace
}  // namespace milgrad

using namespace milgrad;

struct milgrad_model {  // NOLINT(readability-identifier-naming)
  ModelInfo info;
  int threads;
  std::mutex turn;
  Monitor monitor;  // Its `progress` is that of the prediction whose turn it is.
  std::unique_ptr<Predictor> predictor;
};

namespace {

template <class Score>
milgrad_status predict(milgrad_model* model, milgrad_progress progress, void* user, milgrad_result** result,
                       const Score& score) {
  return guarded([&] {
    expect_pointer(result, "result");
    *result = nullptr;
    expect_pointer(model, "model");
    if (in_callback) fail<UsageError>("a progress callback can't start a prediction");
    const std::lock_guard turn(model->turn);
    const ThreadCount threads(model->threads);
    model->monitor.progress = [=](const Progress& now) {
      if (progress == nullptr) return;
      in_callback = true;
      const std::unique_ptr<bool, void (*)(bool*)> leave(&in_callback, [](bool* flag) { *flag = false; });
      if (progress(now.stage.c_str(), now.share, user) != 0) throw Cancelled();
    };
    *result = new OwningResult(score(*model->predictor), model->info);
  });
}

}  // namespace

const char* milgrad_version() { return MILGRAD_VERSION; }
const char* milgrad_message() { return last_message.data(); }

milgrad_status milgrad_load(const char* path, const milgrad_options* options, milgrad_model** model) {
  return guarded([&] {
    expect_pointer(model, "model");
    *model = nullptr;
    expect_pointer(path, "path");
    const milgrad_options given = options != nullptr ? *options : milgrad_options{};
    if (given.threads != 0) expect_count(given.threads, 1024, "threads");
    PredictorOptions chosen;
    if (given.device != nullptr) chosen.compute.device = given.device;
    if (given.precision != nullptr) chosen.compute.precision = given.precision;
    if (given.slide_mpp != 0) chosen.cutting.scale.slide_mpp = given.slide_mpp;

    const Model stored = load_model(path);
    auto loaded = std::make_unique<milgrad_model>();
    loaded->info = stored.info;
    loaded->threads = given.threads != 0 ? given.threads : cpu_threads();
    const ThreadCount threads(loaded->threads);
    loaded->predictor = make_predictor(stored, chosen, loaded->monitor);
    *model = loaded.release();
  });
}

void milgrad_free_model(milgrad_model* model) { delete model; }
void milgrad_free_result(milgrad_result* result) { delete static_cast<OwningResult*>(result); }

const char* milgrad_target(const milgrad_model* model) {
  return model != nullptr ? model->info.target.c_str() : nullptr;
}
int32_t milgrad_class_count(const milgrad_model* model) {
  return model != nullptr && model->info.has_classes() ? std::ssize(model->info.classes) : 0;
}
const char* milgrad_class_name(const milgrad_model* model, int32_t index) {
  return index >= 0 && index < milgrad_class_count(model) ? model->info.classes[index].c_str() : nullptr;
}
int32_t milgrad_tile_size(const milgrad_model* model) { return model != nullptr ? model->info.identity.tile_size : 0; }
double milgrad_tile_mpp(const milgrad_model* model) { return model != nullptr ? model->info.identity.mpp : 0; }

milgrad_status milgrad_predict_file(milgrad_model* model, const char* path, milgrad_progress progress, void* user,
                                    milgrad_result** result) {
  return predict(model, progress, user, result, [&](Predictor& predictor) {
    expect_pointer(path, "path");
    return score_one_file(predictor, path);
  });
}

milgrad_status milgrad_predict_tiles(milgrad_model* model, const uint8_t* rgb, int64_t tiles, int32_t size,
                                     milgrad_progress progress, void* user, milgrad_result** result) {
  return predict(model, progress, user, result, [&](Predictor& predictor) {
    expect_pointer(rgb, "rgb");
    expect_count(tiles, kMostTiles, "tiles");
    expect_count(size, kMostTileSize, "size");
    return predictor.score_tiles({rgb, static_cast<size_t>(tiles * size * size * 3)}, size);
  });
}

milgrad_status milgrad_predict_features(milgrad_model* model, const float* features, int64_t tiles, int64_t width,
                                        milgrad_result** result) {
  return predict(model, nullptr, nullptr, result, [&](Predictor& predictor) {
    expect_pointer(features, "features");
    expect_count(tiles, kMostTiles, "tiles");
    expect_count(width, kMostWidth, "width");
    return predictor.score_features({features, static_cast<size_t>(tiles * width)}, width);
  });
}
