#include "milgrad/tools/report/top_tiles.h"

#include <algorithm>
#include <numeric>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/heat_layer.h"
#include "milgrad/tools/slide/resample.h"

namespace milgrad {
namespace {

std::string top_tiles_heading(const SlideScores& patient, const std::string& name) {
  const double prediction = patient.predictions[patient.shown_output()];
  if (patient.predictions.size() == 1) {
    constexpr int kDigits = 3;
    return fmt::format("Patient: {} {} from {} tiles. Under each tile: its attention score.", name,
                       plain_number(prediction, kDigits), patient.tiles);
  }
  return fmt::format("Patient: p({}) = {:.2f} from {} tiles. Under each tile: {}its own probability.", name, prediction,
                     patient.tiles, patient.attention.empty() ? "" : "its attention score and ");
}

}  // namespace

Image top_tiles_sheet(const SlideScores& patient, const std::string& class_name) {
  constexpr int kColumns = 8, kSide = 192, kGap = 8, kLine = 22, kCell = kSide + kLine + kGap;
  constexpr Rgb kInk{40, 40, 40};
  const bool attends = !patient.attention.empty();
  const bool is_number = patient.predictions.size() == 1;
  const std::vector<float> probabilities = is_number ? std::vector<float>() : patient.shown(patient.tile_probability);
  const std::vector<float> scores = attends ? patient.shown(patient.attention) : probabilities;
  std::vector<int> ranked(scores.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(), [&](int index) { return scores[index]; });
  const int count = std::ssize(ranked), highest = std::min(count, 2 * kColumns);
  const int lowest = std::min(count - highest, kColumns);
  const auto height_of = [](int tiles) { return tiles == 0 ? 0 : kLine + (tiles + kColumns - 1) / kColumns * kCell; };

  Image sheet(kGap + kColumns * (kSide + kGap), 2 * kGap + kLine + height_of(highest) + height_of(lowest));
  sheet.print({kGap, kGap}, top_tiles_heading(patient, class_name), kInk);
  int top = 2 * kGap + kLine;
  const auto draw = [&](const std::string& heading, const auto& first, int tiles) {
    if (tiles > 0) sheet.print({kGap, top}, heading + (attends ? "attention" : "probability"), kInk);
    for (int i = 0; i < tiles; ++i) {
      const Point corner{kGap + i % kColumns * (kSide + kGap), top + kLine + i / kColumns * kCell};
      const int tile = first[i];
      const std::string attention = attends ? fmt::format("a {:.2g}  ", scores[tile]) : "";
      const std::string probability = is_number ? "" : fmt::format("p {:.2f}", probabilities[tile]);
      sheet.paste(corner, resized(patient.tile_image(tile), kSide, kSide));
      sheet.print({corner.x, corner.y + kSide + 3}, attention + probability, kInk);
    }
    top += height_of(tiles);
  };
  draw("Highest ", ranked.begin(), highest);
  draw("Lowest ", ranked.rbegin(), lowest);
  return sheet;
}

}  // namespace milgrad
