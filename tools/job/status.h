#pragma once

#include <chrono>
#include <map>

#include "milgrad/tools/job/shard.h"

namespace milgrad {

// What became of each slide of a job, for status.csv.
class StatusTable {
 public:
  explicit StatusTable(const Monitor& monitor) : monitor_(monitor) {}

  // A slide's seconds run from the last one's end, so they add up to the job's. For a slide that succeeded,
  // `reason` is a remark, such as what could not be checked.
  void add(const std::string& slide_id, const std::string& outcome, int64_t tiles, const std::string& reason = {});
  void add_failure(const std::string& slide_id, const std::string& reason) { add(slide_id, "failed", 0, reason); }

  // Writes the folder's status.csv and notes the counts. Returns how many slides failed.
  int finish(const SharedFolder& folder) const;

 private:
  const Monitor& monitor_;
  RowsById rows_;
  std::map<std::string, int> counts_;
  std::set<std::string> remarks_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace milgrad
