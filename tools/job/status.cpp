#include "milgrad/tools/job/status.h"

#include <cmath>
#include <utility>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {

void StatusTable::add(const std::string& slide_id, const std::string& outcome, int64_t tiles,
                      const std::string& reason) {
  const auto now = std::chrono::steady_clock::now();
  const double milliseconds = std::chrono::duration<double>(now - last_).count() * 1e3;
  const double seconds = std::round(milliseconds) / 1e3;
  last_ = now;
  rows_[slide_id] =
      CsvWriter().text(slide_id).text(outcome).number(tiles).number(seconds).text(reason).end_row().content();
  ++counts_[outcome];
  if (reason.empty()) return;
  if (outcome == "failed" || outcome == "empty") {
    monitor_.note(fmt::format("{}: {}: {}", slide_id, outcome, reason));
  } else if (remarks_.insert(reason).second) {  // A cohort's slides mostly share their remarks.
    monitor_.note(reason);
  }
}

int StatusTable::finish(const SharedFolder& folder) const {
  const CsvWriter header({"slide_id", "outcome", "tiles", "seconds", "reason"});
  const int missing = folder.write_table("status.csv", header.content(), rows_, SharedFolder::Written::kAsShardsEnd);
  std::vector<std::string> counts;
  counts.reserve(counts_.size());
  for (const auto& [outcome, count] : counts_) counts.push_back(fmt::format("{} {}", count, outcome));
  monitor_.note(fmt::format("slides: {}; see {}", counts.empty() ? "none" : listed(counts),
                            (folder.path() / "status.csv").string()));
  if (missing > 0) monitor_.note(fmt::format("shards that have yet to end: {}", missing));
  return counts_.contains("failed") ? counts_.at("failed") : 0;
}

}  // namespace milgrad
