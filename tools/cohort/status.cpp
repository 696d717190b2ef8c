#include "milgrad/tools/cohort/status.h"

#include <cmath>
#include <utility>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/table.h"
#include "milgrad/tools/slide/text.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {

void StatusTable::add(const std::string& slide_id, const std::string& outcome, int64_t tiles,
                      const std::string& reason) {
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::round(std::chrono::duration<double>(now - std::exchange(last_, now)).count() * 1e3) / 1e3;
  rows_[slide_id] =
      CsvWriter().text(slide_id).text(outcome).number(tiles).number(seconds).text(reason).end_row().content();
  ++counts_[outcome];
  if (!reason.empty()) monitor_.note(fmt::format("{}: {}: {}", slide_id, outcome, reason));
}

int StatusTable::finish(const std::filesystem::path& folder) const {
  std::string table = CsvWriter({"slide_id", "outcome", "tiles", "seconds", "reason"}).content();
  for (const auto& [id, row] : rows_) table += row;
  write_whole(folder / "status.csv", table);
  std::vector<std::string> counts;
  counts.reserve(counts_.size());
  for (const auto& [outcome, count] : counts_) counts.push_back(fmt::format("{} {}", count, outcome));
  monitor_.note(fmt::format("slides: {}; see {}", listed(counts), (folder / "status.csv").string()));
  return counts_.contains("failed") ? counts_.at("failed") : 0;
}

}  // namespace milgrad
