#include "milgrad/tools/cohort/sites.h"

#include <map>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// A spreadsheet turns the code 05 into 5.
std::string site_key(const std::string& site) {
  const std::string key = folded(site);
  const bool is_number = !key.empty() && key.find_first_not_of("0123456789") == key.npos;
  return is_number ? key.substr(std::min(key.find_first_not_of('0'), key.size() - 1)) : key;
}

std::map<std::string, std::string> read_hospitals(const std::filesystem::path& path) {
  const ColumnNames site_names = {"site_code", "tss_code", "code", "tss", "site", "site_id"};
  const ColumnNames hospital_names = {"hospital", "source_site", "institution", "center",
                                      "centre",   "site_name",   "name"};
  ColumnNames expected = site_names;
  expected.insert(expected.end(), hospital_names.begin(), hospital_names.end());
  const Table table = read_table(path, expected);

  // Two columns need no names.
  const bool two_columns = table.header.size() == 2 || (table.header.empty() && table.rows[0].cells.size() == 2);
  const size_t site = two_columns ? table.find(site_names).value_or(1 - table.find(hospital_names).value_or(1))
                                  : table.column(site_names);
  const size_t hospital = two_columns ? 1 - site : table.column(hospital_names);

  std::map<std::string, std::string> hospitals;
  for (const TableRow& row : table.rows) {
    if (folded(row[site]).empty() || folded(row[hospital]).empty()) continue;
    const std::string name = folded(row[hospital]);  // So that its spelling doesn't change the folds.
    const std::string& first = hospitals.try_emplace(site_key(row[site]), name).first->second;
    require(first == name, "{}: row {} gives the site {} a second hospital", table.source, row.number, row[site]);
  }
  return hospitals;
}

}  // namespace

void merge_sites(Cohort& cohort, const std::filesystem::path& site_map) {
  const std::map<std::string, std::string> hospitals = read_hospitals(site_map);
  std::set<std::string> unlisted;
  std::set<std::string> merged;
  for (LabelledSlide& slide : cohort.slides) {
    const auto hospital = hospitals.find(site_key(slide.site));
    if (hospital != hospitals.end()) {
      slide.site = hospital->second;
      merged.insert(slide.site);
    } else if (!slide.site.empty()) {
      unlisted.insert(slide.site);
    }
  }
  const std::string others = listed({unlisted.begin(), unlisted.end()});
  require(!merged.empty(), "{}: lists none of the slides' sites, which are: {}", site_map.string(),
          others.empty() ? "not known" : others);
  cohort.notes.push_back(fmt::format("{}: the sites are of {} hospitals", site_map.string(), merged.size()));
  if (!unlisted.empty())
    cohort.notes.push_back(fmt::format("warning: {} lacks these sites, so each counts as a hospital ({}): {}",
                                       site_map.string(), unlisted.size(), others));
}

bool each_site_has_one_class(const Cohort& cohort) {
  if (cohort.classes.size() < 2) return false;
  std::map<std::string, int> label_of_site;
  for (const LabelledSlide& slide : cohort.slides) {
    if (slide.subset == Subset::kTest) continue;
    if (slide.site.empty() || label_of_site.try_emplace(slide.site, slide.label).first->second != slide.label)
      return false;
  }
  return true;
}

}  // namespace milgrad
