#include "milgrad/tools/inference/trained_on.h"

#include <fmt/ranges.h>

#include <iterator>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/ids.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

std::set<std::string> split_words(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

}  // namespace

void TrainedOn::add(const std::string& slide_id, const std::string& patient) {
  slides_.insert(digest(salt_ + loose_id(slide_id)));
  // Another table may name a TCGA patient otherwise, or not at all.
  for (const std::string& name : {patient, tcga_patient(slide_id)}) {
    if (!name.empty()) patients_.insert(digest(salt_ + folded(name)));
  }
}

bool TrainedOn::has_slide(const std::string& slide_id) const {
  return slides_.contains(digest(salt_ + loose_id(slide_id))) || has_patient(tcga_patient(slide_id));
}

bool TrainedOn::has_patient(const std::string& patient) const {
  return patients_.contains(digest(salt_ + folded(patient)));
}

Settings TrainedOn::to_metadata() const {
  if (salt_.empty()) return {};
  return {{"trained_on.complete", complete_ ? "1" : "0"},
          {"trained_on.salt", salt_},
          {"trained_on.slides", fmt::format("{}", fmt::join(slides_, " "))},
          {"trained_on.patients", fmt::format("{}", fmt::join(patients_, " "))}};
}

TrainedOn TrainedOn::from_metadata(const Settings& metadata) {
  TrainedOn known(setting(metadata, "trained_on.salt"));
  known.complete_ = setting(metadata, "trained_on.complete") == "1";
  known.slides_ = split_words(setting(metadata, "trained_on.slides"));
  known.patients_ = split_words(setting(metadata, "trained_on.patients"));
  return known;
}

TrainedOn TrainedOn::from_run_table(const std::filesystem::path& path, const std::string& salt) {
  try {
    const Table table = read_table(path, {"slide_id", "case_id", "set", "fold"});
    const size_t slide = table.column({"slide_id"}), patient = table.column({"case_id"});
    const size_t set = table.column({"set"}), fold = table.column({"fold"});
    TrainedOn known(salt);
    known.complete_ = false;
    for (const TableRow& row : table.rows) {
      if (row[set] != "validation") continue;
      known.add(row[slide], row[patient]);
      if (row[fold] != "1") known.complete_ = true;  // With several folds, every training slide validates one.
    }
    return known;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace milgrad
