// Our side of the comparisons with Python: parity_driver JOB in=FILE out=FILE device=cpu precision=fp32 KEY=VALUE...
// Both files are safetensors, in which parameters have their stored names and labels are numbers like any other.
#include <algorithm>
#include <chrono>
#include <cstring>

#include "milgrad/engine/replay.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/encoders/encoder.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/stored.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/models/training/bag_training.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/metrics/survival_curves.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/tools/slide/tissue.h"
#include "milgrad/weights/encoders.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

template <class Map>
const typename Map::mapped_type& named(const Map& map, const std::string& name) {
  require(map.contains(name), "'{}' is missing or unknown", name);
  return map.at(name);
}

struct Job {
  std::map<std::string, std::string> options;
  StateDict in, out;

  const std::string& text(const std::string& key) const { return named(options, key); }
  int number(const std::string& key) const { return std::stoi(text(key)); }
  const StoredTensor& input(const std::string& name) const { return named(in.tensors, name); }

  Device device() const {
    using enum Precision;
    const std::map<std::string, Precision> all{
        {"fp32", kFloat32}, {"int16", kInt16}, {"fp16", kFloat16}, {"bf16", kBfloat16}};
    const Precision precision = named(all, text("precision"));
    return text("device") == "cuda" ? Device::cuda(0, precision) : Device::cpu(precision);
  }

  std::vector<int32_t> integers(const std::string& name) const {
    const std::vector<float> values = input(name).floats();
    return {values.begin(), values.end()};
  }

  void put(const std::string& name, const std::vector<double>& values) {
    out.tensors[name] = StoredTensor::from_floats({std::ssize(values)}, {values.begin(), values.end()});
  }
};

// Gives the first step's gradients, every step's loss, and the parameters after the last.
void take_steps(Job& job, const Parameters& parameters, const UpdateRule& rule,
                const std::function<Tensor(int step, Noise&)>& loss_at) {
  const Optimizer optimizer(parameters, rule);
  std::vector<double> losses;
  for (int step = 0; step < job.number("steps"); ++step) {
    Noise noise(1, optimizer.clock());
    const Tensor loss = loss_at(step, noise);
    backward(loss);
    losses.push_back(loss.item());
    if (step == 0) {
      for (const auto& [name, tensor] : parameters.trained())
        job.out.tensors["grad." + name] = to_stored(tensor.grad());
    }
    optimizer.step();
  }
  job.put("losses", losses);
  store(parameters, job.out);
}

Network clam_without_dropout(const Job& job, const Device& device) {
  return {device, Clam::config_of(job.in), 0, stored_source(job.in)};
}

BagStore bags_of(const Job& job, const Device& device) {
  std::vector<Bag> bags;
  for (const int32_t label : job.integers("labels")) {
    const std::string tumor = fmt::format("tumor.{}", bags.size());
    bags.push_back({label, job.input(fmt::format("bag.{}", bags.size())).shape[0],
                    job.in.tensors.contains(tumor) ? job.integers(tumor) : std::vector<int32_t>()});
  }
  return {device, bags, job.input("bag.0").shape[1],
          [&job](int bag, std::span<float> out) { job.input(fmt::format("bag.{}", bag)).copy_floats(out.data()); }};
}

// The bags take turns. MS-CLAM pairs each with the last, a normal one.
void clam_steps(Job& job) {
  const Device device = job.device();
  const Network model = clam_without_dropout(job, device);
  BagStore bags = bags_of(job, device);
  const std::string& recipe = job.text("recipe");
  const ClamLosses losses(model, {.subtyping = recipe == "subtyping"});
  const int last = bags.size() - 1;
  take_steps(job, model.parameters(), FitOptions().rule, [&](int step, Noise& noise) {
    const int bag = step % (recipe == "ms-clam" ? last : bags.size());
    const HeadOutput slide = model.forward(bags.features(bag), noise);
    const TileTruth truth = TileTruth::of(device, bags[bag]);
    if (recipe == "ms-clam") return losses.ms_clam(slide, truth, model.forward(bags.features(last), noise), noise);
    if (recipe == "mixed") return losses.mixed(slide, bags[bag].label, truth, 0.5, noise);
    if (recipe == "abmil") return ClassTarget().loss(slide.logits, BatchMaker(bags)({bag}, {}));
    return losses.clam(slide, bags[bag].label);
  });
}

// The whole training loop, with early stopping, in the given order [epochs, steps]. Then every bag is scored.
void clam_fit(Job& job) {
  const Device device = job.device();
  const Network model = clam_without_dropout(job, device);
  BagStore bags = bags_of(job, device);
  const ClamLosses losses(model, {});
  const std::vector<int32_t> order = job.integers("order");
  const int64_t steps = job.input("order").shape[1];
  const BagObjective objective{[&](int epoch, Random&) {
                                 std::vector<BagStep> plan;
                                 for (const int bag : std::span(order).subspan(epoch * steps, steps))
                                   plan.push_back({bag});
                                 return plan;
                               },
                               [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
                                 return losses.clam(model.forward(features[0], noise), bags[step[0]].label);
                               },
                               [&](const Tensor& features) {
                                 Noise none;
                                 return model.forward(features, none).logits;
                               }};
  fit(model.parameters(), objective, bags, job.integers("validation"), {});
  std::vector<double> probabilities(bags.size());
  for (int bag = 0; bag < bags.size(); ++bag)
    probabilities[bag] = model.score(bags.features(bag), ClassTarget()).predictions[1];
  job.put("probabilities", probabilities);
}

void tile_net_steps(Job& job) {
  const Device device = job.device();
  const std::string& contrast = job.text("contrast");
  const Parameters::Source source = stored_source(job.in);
  const TileNet model(device, {.backbone = {job.text("backbone")}, .attention = contrast != "none", .dropout = 0}, 0,
                      source, source);
  const Tensor labels = Tensor::from_indices(device, job.integers("labels"));
  const Tensor rgb = Tensor::resident(device, job.input("rgb").shape, DType::kU8);
  device.backend().upload(rgb.buffer().data, job.input("rgb").bytes.data(), rgb.bytes());
  const std::map<std::string, Contrast> forms{
      {"none", Contrast::kNone}, {"bags", Contrast::kBags}, {"pairs", Contrast::kPairs}};
  const TileNetLoss loss{named(forms, contrast)};
  take_steps(job, model.parameters(), sgd(std::stod(job.text("rate")), 1e-4),
             [&](int, Noise& noise) { return loss(model.forward(rgb, labels.size(), noise), labels); });
}

void encode(Job& job) {
  StateDict weights = load_weights(job.text("weights"));
  apply_encoder_conventions(job.text("encoder"), weights);
  const Encoder encoder(job.device(), job.text("encoder"), weights);
  const StoredTensor& rgb = job.input("rgb");
  const int64_t tiles = rgb.shape[0], tile_bytes = rgb.count() / tiles;
  std::vector<float> features(tiles * encoder.width());
  Encoder::Lane lane(encoder, rgb.shape[1]);
  for (int64_t first = 0; first < tiles; first += lane.capacity()) {
    const int64_t count = std::min(lane.capacity(), tiles - first);
    std::memcpy(lane.pixels(), &rgb.bytes[first * tile_bytes], count * tile_bytes);
    lane.encode(count, &features[first * encoder.width()]);
  }
  job.out.tensors["features"] = StoredTensor::from_floats({tiles, encoder.width()}, features);
}

void make_weights(Job& job) {
  job.out =
      job.options.contains("hub") ? load_weights(job.text("hub")) : Encoder::seeded_weights(job.text("encoder"), 1);
}

void score(Job& job) {
  const std::vector<float> probabilities = job.input("probabilities").floats();
  const ScoredSlides slides{static_cast<int>(job.input("probabilities").shape[1]),
                            {probabilities.begin(), probabilities.end()},
                            job.integers("labels")};
  for (const auto& [name, estimate] : classification_metrics(slides, 0.5, 0, 10)) job.put(name, {estimate.value});
}

void cox_loss_and_gradient(Job& job) {
  const Device device = job.device();
  const auto tensor = [&](const std::string& name) {
    return Tensor::from(device, job.input(name).shape, job.input(name).floats());
  };
  const Tensor risks = tensor("risks").require_grad();
  const Tensor loss = cox_loss(risks, tensor("times"), tensor("events"));
  backward(loss);
  job.put("loss", loss.values());
  job.put("gradient", risks.grad().values());
}

void target_losses(Job& job) {
  const Device device = job.device();
  const auto tensor = [&](const std::string& name) {
    return Tensor::from(device, job.input(name).shape, job.input(name).floats());
  };
  const Tensor logits = tensor("logits").require_grad();
  const Tensor loss = job.text("loss") == "hazards" ? hazard_loss(logits, tensor("bins"), tensor("events"))
                                                    : smooth_l1(logits, tensor("truth"));
  backward(loss);
  job.put("loss", loss.values());
  job.put("gradient", logits.grad().values());
}

// `predicted` serves as a number, a risk and a p-value, and `truth` as a number and a time.
void study_figures(Job& job) {
  const auto doubles = [&](const std::string& name) {
    const std::vector<float> values = job.input(name).floats();
    return std::vector<double>(values.begin(), values.end());
  };
  const std::vector<double> predicted = doubles("predicted");
  const std::vector<double> truth = doubles("truth");
  const std::vector<double> events = doubles("events");
  std::vector<FollowUp> all, low, high;
  for (size_t i = 0; i < truth.size(); ++i) {
    all.push_back({truth[i], events[i] == 1});
    std::vector<FollowUp>& group = predicted[i] > 0.5 ? high : low;
    group.push_back(all.back());
  }
  for (const Measure& measure : {regression_measure(predicted, truth), concordance_measure(predicted, all)}) {
    const std::vector<double> values = measure.values(std::vector(all.size(), 1));
    for (size_t i = 0; i < values.size(); ++i) job.put(measure.keys[i], {values[i]});
  }
  const LogRank test = log_rank_test(high, low);
  job.put("log_rank", {test.chi_square, test.p_value});
  std::vector<double> curve;
  for (const SurvivalStep& step : kaplan_meier(all))
    curve.insert(curve.end(), {step.survival.value, step.survival.low, step.survival.high, 1.0 * step.at_risk});
  job.put("kaplan_meier", curve);
  job.put("mann_whitney", {association_p_value(mid_ranks(predicted), events)});
  job.put("q_values", q_values(predicted));
}

// The first tissue tiles of a slide, at level 0.
void read_tiles(Job& job) {
  const Slide slide(job.text("slide"), {.missing_mpp = 0.5});
  const int size = job.number("size");
  const Tiling tiling = tiling_at_level(slide, 0, size);
  std::vector<Point> corners = tissue_tiles(slide, find_tissue(slide), tiling);
  corners.resize(std::min<size_t>(corners.size(), job.number("tiles")));
  std::vector<uint8_t> rgb(corners.size() * size * size * 3);
  TileReader(slide, tiling).read(corners, rgb.data());
  job.out.tensors["rgb"] = StoredTensor::from_floats({std::ssize(corners), size, size, 3}, {rgb.begin(), rgb.end()});
}

// Makes the slide unless it is there. Its stored tiles of 240 pixels, as Aperio's, do not line up with ours. The
// tissue's corners go beside it, as text.
void make_slide(Job& job) {
  std::filesystem::path path = job.text("out");
  if (!exists(path))
    write_synthetic_slide(
        path, {.tissue_tiles = job.number("tiles"), .tumor_share = 0.3, .file = {.mpp = 0.5, .tile_size = 240}});
  const Slide slide(path, {.missing_mpp = 0.5});
  std::string corners;
  for (const Point& corner : tissue_tiles(slide, find_tissue(slide), tiling_at_level(slide, 0, 256))) {
    corners += fmt::format("{} {}\n", corner.x, corner.y);
  }
  write_whole(path.replace_extension(".txt"), corners);
}

// Prints the seconds of one replayed step. The op case can't serve, as it also builds its optimiser.
void time_adam(Job& job) {
  constexpr int kSteps = 2000;
  const Device device = job.device();
  Parameters parameters(device, 1);
  parameters.add("weights", {512, 1024}, Init::gaussian(1));
  const Optimizer optimizer(parameters, FitOptions().rule);
  Replayer replayer(device);
  std::array<double, 5> seconds{};
  for (double& sample : seconds) {
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < kSteps; ++step) replayer.run(0, [&] { optimizer.step(); });
    device.backend().wait();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kSteps;
  }
  std::ranges::sort(seconds);
  fmt::print("{}\n", seconds[seconds.size() / 2]);
}

void run_job(std::span<char*> arguments) {
  const std::map<std::string, void (*)(Job&)> jobs{
      {"clam", clam_steps},           {"fit", clam_fit},         {"tile-net", tile_net_steps},
      {"features", encode},           {"metrics", score},        {"tiles", read_tiles},
      {"slide", make_slide},          {"time-adam", time_adam},  {"weights", make_weights},
      {"cox", cox_loss_and_gradient}, {"losses", target_losses}, {"study", study_figures}};
  require(!arguments.empty(), "name a job");
  Job job;
  for (const std::string argument : arguments.subspan(1)) {
    const size_t equals = argument.find('=');
    job.options[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  if (job.options.contains("in")) job.in = read_safetensors(job.text("in"));
  named(jobs, arguments[0])(job);
  if (!job.out.tensors.empty()) write_safetensors(job.text("out"), job.out);
}

}  // namespace
}  // namespace milgrad

int main(int argc, char** argv) {
  try {
    milgrad::run_job({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "parity_driver: {}\n", error.what());
    return 1;
  }
}
