#include "milgrad/tools/cohort/truth.h"

#include <algorithm>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/table.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/slide/text.h"

namespace milgrad {
namespace {

// A column named slide_id, or else every cell.
std::vector<std::string> read_id_list(const std::filesystem::path& path) {
  if (path.empty()) return {};
  const Table table = read_table(path, {"slide_id"});
  const std::optional<size_t> column = table.find({"slide_id"});
  std::vector<std::string> ids = column ? ColumnNames() : table.header;
  for (const TableRow& row : table.rows)
    column ? ids.push_back(row[*column]) : void(ids.insert(ids.end(), row.cells.begin(), row.cells.end()));
  std::erase(ids, "");
  return ids;
}

}  // namespace

std::vector<std::optional<Region>> read_tumours(const AnnotationOptions& options, const Cohort& cohort,
                                                const std::function<Point(size_t slide)>& bounds_of,
                                                const Monitor& monitor) {
  const profiler::Span stage("read annotations");
  std::vector<std::optional<Region>> tumours(cohort.slides.size());
  if (options.folder.empty()) {
    if (!options.groups.empty() || !options.partly_annotated.empty())
      fail<UsageError>("--group and --partly-annotated need --annotations");
    return tumours;
  }
  if (cohort.classes.size() != 2)
    fail<UsageError>("annotations mark the positive one of two classes, and there are {}", listed(cohort.classes));
  const AnnotationFolder folder(options.folder);
  const GroupRoles roles(options.groups);
  const std::vector<std::string> partly_ids = read_id_list(options.partly_annotated);
  const IdIndex partly(options.partly_annotated, partly_ids);

  std::set<std::filesystem::path> unmatched(folder.files().begin(), folder.files().end());
  std::set<std::string> unmatched_ids(partly_ids.begin(), partly_ids.end());
  std::map<std::string, std::vector<std::string>> unused;
  for (size_t i = 0; i < cohort.slides.size(); ++i) {
    const std::string& id = cohort.slides[i].input.id;
    const std::optional<std::filesystem::path> file = folder.find(id);
    const std::vector<size_t> listings = partly.find(id);
    if (file) unmatched.erase(*file);
    for (const size_t row : listings) unmatched_ids.erase(partly_ids[row]);
    if (cohort.slides[i].label == 0) {
      tumours[i].emplace();
      if (file) unused[fmt::format("not used, since the slide's label is '{}'", cohort.classes[0])].push_back(id);
    } else if (!listings.empty()) {
      unused["not used, since the slide is partly annotated"].push_back(id);
    } else if (!file) {
      unused[fmt::format("'{}' slides without one", cohort.classes[1])].push_back(id);
    } else if (Region region = read_region(*file, roles, bounds_of(i)); region.empty()) {
      unused["not used, since they outline no area"].push_back(id);
    } else {
      tumours[i] = std::move(region);
    }
  }
  for (const auto& file : unmatched) unused["files that match none of the slides"].push_back(file.filename());
  for (const auto& id : unmatched_ids) unused["listed as partly annotated, but none of the slides"].push_back(id);
  for (const auto& [why, ids] : unused)
    monitor.note(fmt::format("annotations: {} ({}): {}", why, ids.size(), listed(ids)));
  const bool has_positive = std::ranges::count(cohort.slides, 1, &LabelledSlide::label) > 0;
  require(!has_positive || std::ranges::any_of(tumours, [](const auto& tumour) { return tumour && !tumour->empty(); }),
          "{}: holds no usable annotation of any '{}' slide", options.folder.string(), cohort.classes[1]);
  return tumours;
}

}  // namespace milgrad
