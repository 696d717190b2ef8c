#include "milgrad/tools/pipeline/scored_so_far.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string file_stamp(const std::filesystem::path& path) {
  std::error_code absent;
  return fmt::format("{} {} {}\n", path.filename().string(), file_size(path, absent),
                     last_write_time(path, absent).time_since_epoch().count());
}

}  // namespace

ScoredSoFar::ScoredSoFar(const OutputFolder& folder, const PredictOptions& options, const Settings& settings)
    : folder_(folder) {
  const PredictorOptions& given = options.predictor;
  const CuttingOptions& cutting = given.cutting;
  std::string job =
      settings_to_json(settings) + file_stamp(given.encoder.weights) + file_stamp(cutting.scale.mpp_table);
  job += fmt::format("{} {} {} {} {} {} {} {} {} {}\n", MILGRAD_VERSION, options.no_maps, given.compute.device,
                     given.compute.precision, given.encoder.name, given.encoder.weights, cutting.tiling.mpp.value_or(0),
                     cutting.tiling.level.value_or(-1), cutting.tiling.size.value_or(0),
                     cutting.scale.slide_mpp.value_or(0));
  if (given.encoder.input_size) job += fmt::format("{}\n", *given.encoder.input_size);
  for (const std::string& group : cutting.groups) job += group + "\n";
  job += fmt::format("{} {}\n", options.maps.overlap, options.maps.page_pixels);
  for (const std::filesystem::path& outlines : {cutting.roi, options.maps.annotations}) {
    job += "\n";
    if (outlines.empty()) continue;
    const AnnotationFolder regions(outlines);
    for (const std::filesystem::path& file : regions.files()) job += file_stamp(file);
  }
  job_ = digest(job);
}

std::optional<ScoredSoFar::Recalled> ScoredSoFar::recall(const InputFile& slide) {
  keys_[record(slide.id)] = digest(job_ + file_stamp(slide.path));
  return read(record(slide.id));
}

void ScoredSoFar::remember(const std::string& slide_id, const SlideScores& scores) const {
  write(record(slide_id), scores);
}

std::optional<Scores> ScoredSoFar::recall_patient(const std::string& case_id, const std::vector<InputFile>& slides) {
  std::string all;
  for (const InputFile& slide : slides) all += keys_.at(record(slide.id));
  keys_[patient_record(case_id)] = digest(all);
  const std::optional<Recalled> found = read(patient_record(case_id));
  if (!found) return std::nullopt;
  return found->scores;
}

void ScoredSoFar::remember_patient(const std::string& case_id, const Scores& scores) const {
  write(patient_record(case_id), {scores});
}

std::optional<ScoredSoFar::Recalled> ScoredSoFar::read(const std::string& name) const {
  const std::filesystem::path path = folder_.path() / name;
  const Settings saved = folder_.has(name) ? read_settings(path) : Settings();
  if (setting(saved, "key") != keys_.at(name)) return std::nullopt;
  SlideScores scores;
  scores.tiles = static_cast<int64_t>(number_setting(saved, "tiles", 0, path));
  scores.unchecked = setting(saved, "unchecked");
  scores.unfamiliarity = number_setting(saved, "unfamiliarity", NAN, path);
  scores.disagreement = number_setting(saved, "disagreement", NAN, path);
  for (int c = 0; saved.contains(std::to_string(c)); ++c)
    scores.predictions.push_back(number_setting(saved, std::to_string(c), 0, path));
  return Recalled{scores, !saved.contains("unchecked")};
}

void ScoredSoFar::write(const std::string& name, const SlideScores& scores) const {
  if (!keys_.contains(name)) return;
  const auto text = [](double value) { return std::isnan(value) ? "" : fmt::format("{}", value); };
  Settings saved = {{"key", keys_.at(name)},
                    {"tiles", std::to_string(scores.tiles)},
                    {"unchecked", scores.unchecked},
                    {"unfamiliarity", text(scores.unfamiliarity)},
                    {"disagreement", text(scores.disagreement)}};
  for (size_t c = 0; c < scores.predictions.size(); ++c) saved[std::to_string(c)] = text(scores.predictions[c]);
  write_whole(folder_.file(name), settings_to_json(saved));
}

}  // namespace milgrad
