#include "milgrad/tools/pipeline/feature_cohort.h"

#include <algorithm>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_folder.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {
namespace {

// Scanners differ, so the slide of median scale stands for the cohort.
size_t typical_slide(const std::vector<FeatureHeader>& headers) {
  std::vector<size_t> known;
  for (size_t i = 0; i < headers.size(); ++i) {
    if (headers[i].identity.mpp > 0) known.push_back(i);
  }
  std::ranges::sort(known, {}, [&](size_t i) { return std::pair(headers[i].identity.mpp, i); });
  return known.empty() ? 0 : known[known.size() / 2];
}

ModelInfo origin_of(const FeatureHeader& header, const std::string& source) {
  ModelInfo origin{.identity = header.identity};
  if (header.settings.empty()) return origin;
  const Settings settings = settings_from_json(header.settings, source);
  origin.encoder_weights = setting(settings, "--weights");
  if (const double level = number_setting(settings, "--level", -1, source); level >= 0) {
    origin.tiling.level = level;
  } else if (const double mpp = number_setting(settings, "--mpp", header.identity.mpp, source); mpp > 0) {
    origin.tiling.mpp = mpp;  // With patch files, the scale that they gave.
  }
  return origin;
}

// Files that differ in a region of interest, say, have one identity.
void refuse_half_overwritten(const FeatureCohort& data) {
  std::vector<std::string> left;
  for (size_t i = 0; i < data.headers.size(); ++i) {
    const std::filesystem::path& path = data.cohort.slides[i].input.path;
    if (awaits_replacement(data.headers[i], path)) left.push_back(path);
  }
  require(left.empty() || left.size() == data.headers.size(),
          "`extract --overwrite` has replaced the other features, but not these; run it again, or move them ({}): {}",
          left.size(), listed(left));
}

}  // namespace

FeatureFiles FeatureCohort::files(const std::vector<size_t>& slides) const {
  FeatureFiles paths;
  for (const size_t slide : slides) paths.push_back(cohort.slides[slide].input.path);
  return paths;
}

int64_t FeatureCohort::tiles(const std::vector<size_t>& slides) const {
  int64_t count = 0;
  for (const size_t slide : slides) count += headers[slide].tiles;
  return count;
}

FeatureCohort read_feature_cohort(const std::filesystem::path& folder, const LabelOptions& labels) {
  FeatureCache cache;
  return read_feature_cohort(folder, labels, cache);
}

FeatureCohort read_feature_cohort(const std::filesystem::path& folder, const LabelOptions& labels,
                                  FeatureCache& cache) {
  const profiler::Span stage("read cohort");
  FeatureCohort result{
      target_tools(target_of(labels)).read_labels(labels, list_inputs({folder}, InputKind::kFeatures))};
  Cohort& cohort = result.cohort;
  std::vector<std::string> empty;
  for (LabelledSlide& slide : std::exchange(cohort.slides, {})) {
    FeatureHeader header = cache.header(slide.input.path);
    if (header.tiles == 0) {
      empty.push_back(slide.input.id);
      continue;
    }
    require(header.width > 0, "{}: holds coordinates but no features", slide.input.path.string());
    cohort.slides.push_back(std::move(slide));
    result.headers.push_back(std::move(header));
  }
  require(!cohort.slides.empty(), "{}: none of the labelled slides has any tiles", folder.string());
  if (!empty.empty())
    cohort.notes.push_back(fmt::format("left out, slides with no tiles ({}): {}", empty.size(), listed(empty)));

  refuse_half_overwritten(result);
  const size_t typical = typical_slide(result.headers);
  const FeatureHeader& expected = result.headers[typical];
  const std::string model_file = cohort.slides[typical].input.path;
  std::set<std::string> unchecked;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const std::string source = fmt::format("{}, unlike {}", cohort.slides[i].input.path.string(), model_file);
    const auto line = check_identity(expected.identity, result.headers[i].identity, source);
    if (line && unchecked.insert(*line).second) cohort.notes.push_back(*line);
    require(result.headers[i].width == expected.width, "{}: has {} features a tile instead of {}", source,
            result.headers[i].width, expected.width);
  }
  result.origin = origin_of(expected, model_file);
  return result;
}

}  // namespace milgrad
