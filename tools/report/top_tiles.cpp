#include "milgrad/tools/report/top_tiles.h"

#include <algorithm>
#include <numeric>

#include "milgrad/tools/slide/resample.h"

namespace milgrad {

Image top_tiles_sheet(const std::string& title, const std::string& measure, std::span<const float> scores,
                      const std::function<CaptionedTile(int index)>& tile) {
  constexpr int kColumns = 8, kSide = 192, kGap = 8, kLine = 22, kCell = kSide + kLine + kGap;
  constexpr Rgb kInk{40, 40, 40};
  std::vector<int> ranked(scores.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(), [&](int index) { return scores[index]; });
  const int count = std::ssize(ranked), highest = std::min(count, 2 * kColumns);
  const int lowest = std::min(count - highest, kColumns);
  const auto height_of = [](int tiles) { return tiles == 0 ? 0 : kLine + (tiles + kColumns - 1) / kColumns * kCell; };

  Image sheet(kGap + kColumns * (kSide + kGap), 2 * kGap + kLine + height_of(highest) + height_of(lowest));
  sheet.print({kGap, kGap}, title, kInk);
  int top = 2 * kGap + kLine;
  const auto draw = [&](const std::string& heading, auto first, int tiles) {
    if (tiles > 0) sheet.print({kGap, top}, heading + measure, kInk);
    for (int i = 0; i < tiles; ++i) {
      const Point corner{kGap + i % kColumns * (kSide + kGap), top + kLine + i / kColumns * kCell};
      const auto [image, caption] = tile(first[i]);
      sheet.paste(corner, resized(image, kSide, kSide));
      sheet.print({corner.x, corner.y + kSide + 3}, caption, kInk);
    }
    top += height_of(tiles);
  };
  draw("Highest ", ranked.begin(), highest);
  draw("Lowest ", ranked.rbegin(), lowest);
  return sheet;
}

}  // namespace milgrad
