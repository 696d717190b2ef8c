#include "milgrad/tools/report/heat_layer.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr float kPercent = 100;

struct RampStop {
  float position;  // From 0 to 1 along the legend.
  Rgb colour;
  float opacity;
};

// H&E is pink and purple, so no ramp is. Each is clear where a tile says little, and then turns opaque quickly, since a
// faint tint only makes the stain look dull. The yellow is greenish, since pink warms it. Yellow against blue needs no
// red-green vision.
constexpr Rgb kMapYellow{240, 255, 0}, kMapOrange{255, 95, 0}, kMapAzure{0, 175, 255}, kMapBlue{0, 70, 235};
constexpr Rgb kMapGreen{30, 175, 0}, kMapLime{205, 255, 0};
constexpr float kMostOpacity = 0.72;  // Nuclei still show through it.

// Against a class, the tint is fainter: most of a normal slide is there, and it should still look like tissue.
constexpr RampStop kClassRamp[] = {{0, kMapBlue, kMostOpacity},  {0.25, kMapAzure, 0.3},   {0.35, kMapAzure, 0},
                                   {0.55, kMapYellow, 0},        {0.625, kMapYellow, 0.5}, {0.75, kMapYellow, 0.62},
                                   {1, kMapOrange, kMostOpacity}};
constexpr RampStop kNumberRamp[] = {{0, kMapBlue, kMostOpacity}, {0.25, kMapAzure, 0.6},
                                    {0.43, kMapAzure, 0},        {0.57, kMapYellow, 0},
                                    {0.75, kMapYellow, 0.6},     {1, kMapOrange, kMostOpacity}};
constexpr RampStop kAttentionRamp[] = {
    {0, kMapGreen, 0}, {0.42, kMapGreen, 0}, {0.5, kMapGreen, 0.6}, {1, kMapLime, kMostOpacity}};
constexpr RampStop kProbabilityRamp[] = {
    {0, kMapYellow, 0}, {0.45, kMapYellow, 0}, {0.6, kMapYellow, 0.55}, {1, kMapOrange, kMostOpacity}};
constexpr RampStop kUnfamiliarityRamp[] = {
    {0, kMapLime, 0}, {0.45, kMapLime, 0}, {0.52, kMapLime, 0.6}, {1, kMapGreen, kMostOpacity}};

std::vector<Tint> palette_of(std::span<const RampStop> ramp) {
  constexpr float kOpaque = 255;
  std::vector<Tint> palette(kTopShade + 1);
  size_t next = 1;
  for (int shade = 0; shade <= kTopShade; ++shade) {
    const float position = 1.0F * shade / kTopShade;
    while (ramp[next].position < position) ++next;
    const RampStop& from = ramp[next - 1];
    const RampStop& to = ramp[next];
    const float along = (position - from.position) / (to.position - from.position);
    Tint& tint = palette[shade];
    for (int c = 0; c < 3; ++c) tint.colour[c] = std::lround(std::lerp(from.colour[c], to.colour[c], along));
    tint.opacity = std::lround(kOpaque * std::lerp(from.opacity, to.opacity, along));
  }
  return palette;
}

void require_finite_tiles(const std::vector<float>& values, const char* what) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  require(std::ranges::all_of(values, is_finite), "a tile's {} is not finite", what);
}

float largest_magnitude(const std::vector<float>& values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

double total_magnitude(const std::vector<float>& values) {
  double total = 0;
  for (const float value : values) total += std::abs(value);
  return total;
}

// A softmax leaves tiles with evidence such as 1e-20, which is no finding and too long to print.
void drop_traces(std::vector<float>& evidence) {
  constexpr double kTraceShare = 1e-4;  // Of the average tile's.
  const double least = kTraceShare * total_magnitude(evidence) / evidence.size();
  for (float& value : evidence) {
    if (std::abs(value) < least) value = 0;
  }
}

// Attention makes one tile's evidence hundreds of times its neighbour's. So the knee is where evidence is clear, which
// is the same for every slide, and the logarithmic part beyond it stretches to this slide's strongest tile.
HeatScale evidence_scale(const std::vector<float>& values, float knee) {
  constexpr float kLeastStretch = 30;  // Or a tile just past the knee would get the strongest colour.
  const float top = std::max(largest_magnitude(values), kLeastStretch * knee);
  return {.knee = knee, .top = top, .logarithmic = true, .is_signed = true};
}

}  // namespace

uint8_t HeatScale::shade(float value) const {
  const float size = std::min(std::abs(value), top);
  float halves = size / knee;
  if (size > knee)
    halves = 1 + (logarithmic ? std::log(size / knee) / std::log(top / knee) : (size - knee) / (top - knee));
  float position = std::copysign(halves / 2, value);
  if (is_signed) position = (position + 1) / 2;
  return std::lround(std::max(position, 0.0F) * kTopShade);
}

std::string HeatScale::text(float value) const {
  if (value == 0) return "0";
  const char* sign = is_signed && value > 0 ? "+" : "";
  return fmt::format("{}{}{}", sign, plain_number(value, digits), unit);
}

std::vector<std::string> HeatScale::ticks() const {
  if (is_signed) return {text(-top), text(-knee), text(0), text(knee), text(top)};
  return {text(0), text(knee), text(top)};
}

HeatLayer attention_layer(std::vector<float> scores) {
  constexpr float kTopTenth = 90;
  require_finite_tiles(scores, "attention");
  // Raw scores have no unit, so a tile's value is its percentile within its slide.
  std::vector<float> sorted = scores;
  std::ranges::sort(sorted);
  for (float& score : scores) {
    const auto ties = std::ranges::equal_range(sorted, score);
    const float rank = ties.begin() - sorted.begin() + 0.5F * ties.size();
    score = kPercent * rank / sorted.size();
  }
  return {.kind = LayerKind::kAttention,
          .title = "Attention",
          .quantity = "percentile",
          .meaning = "Where the model looks most, as a percentile within this slide, so normal slides light up too.",
          .low_end = "Least",
          .high_end = "Most",
          .scale = {.knee = kTopTenth, .top = kPercent, .digits = 3},
          .palette = palette_of(kAttentionRamp),
          .values = std::move(scores)};
}

HeatLayer probability_layer(std::vector<float> probabilities, const std::string& name) {
  require_finite_tiles(probabilities, "probability");
  return {.kind = LayerKind::kProbability,
          .title = "Tile probability of " + name,
          .quantity = "probability",
          .meaning = "What the model says of each tile on its own.",
          .low_end = "Unlikely",
          .high_end = "Likely",
          .palette = palette_of(kProbabilityRamp),
          .values = std::move(probabilities)};
}

HeatLayer unfamiliarity_layer(std::vector<float> unfamiliarity) {
  constexpr float kLimit = 1, kLeastTop = 3;
  require_finite_tiles(unfamiliarity, "unfamiliarity");
  const float top = std::max(largest_magnitude(unfamiliarity), kLeastTop);
  return {.kind = LayerKind::kUnfamiliarity,
          .title = "Unfamiliar tiles",
          .quantity = "unfamiliarity",
          .meaning = "How unlike the training tiles each tile is, where 1 is the limit of the usual.",
          .low_end = "Usual",
          .high_end = "Unfamiliar",
          .scale = {.knee = kLimit, .top = top, .logarithmic = true},
          .palette = palette_of(kUnfamiliarityRamp),
          .values = std::move(unfamiliarity)};
}

// A share has no logits in it, so it stays true when calibration rescales them.
HeatLayer class_evidence_layer(std::vector<float> evidence, const std::string& name) {
  constexpr double kClearEvidence = 10;  // Twice that from which a tile is called.
  constexpr double kHighestKnee = 25;    // In percent. It keeps the legend within 100 on a slide with little evidence.
  require_finite_tiles(evidence, "evidence");
  drop_traces(evidence);
  const double total = total_magnitude(evidence);
  const double to_percent = total > 0 ? kPercent / total : 1;
  for (float& value : evidence) value *= to_percent;
  HeatScale scale = evidence_scale(evidence, std::min(kClearEvidence * to_percent, kHighestKnee));
  scale.top = std::min(scale.top, kPercent);
  scale.unit = "%";
  return {.kind = LayerKind::kEvidence,
          .title = "Evidence for " + name,
          .quantity = "evidence",
          .meaning = "Each tile's share of all the evidence on this slide, for and against together.",
          .low_end = "Against " + name,
          .high_end = "For " + name,
          .scale = scale,
          .palette = palette_of(kClassRamp),
          .values = std::move(evidence)};
}

HeatLayer number_evidence_layer(std::vector<float> evidence, const std::string& name, double spread) {
  constexpr double kClearSpreads = 2;  // A slide of such tiles would be this far from the typical patient.
  require_finite_tiles(evidence, "evidence");
  drop_traces(evidence);
  const float tiles = evidence.size();
  for (float& value : evidence) value /= tiles;  // Back to the tile's own term.
  const double usable_spread = spread > 0 ? spread : 1;
  const HeatScale scale = evidence_scale(evidence, kClearSpreads * usable_spread / tiles);
  return {.kind = LayerKind::kEvidence,
          .title = "Contribution to " + name,
          .quantity = name,
          .meaning = fmt::format(
              "How much each tile raises or lowers the predicted {} from a typical training patient's.", name),
          .low_end = "Lowers " + name,
          .high_end = "Raises " + name,
          .scale = scale,
          .palette = palette_of(kNumberRamp),
          .values = std::move(evidence)};
}

std::string plain_number(double value, int digits) {
  if (value == 0) return "0";
  const int whole_digits = static_cast<int>(std::floor(std::log10(std::abs(value)))) + 1;
  const int decimals = std::max(digits - whole_digits, 0);
  std::string text = fmt::format("{:.{}f}", value, decimals);
  if (decimals == 0) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace milgrad
