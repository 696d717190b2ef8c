#include "milgrad/tools/cohort/cohort.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/columns.h"
#include "milgrad/tools/cohort/label_rows.h"
#include "milgrad/tools/cohort/sites.h"
#include "milgrad/tools/cohort/spellings.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

Subset parse_subset(const std::string& text, const std::string& id, const std::filesystem::path& source) {
  const std::optional<Subset> subset = subset_named(text);
  require(subset.has_value(), "{}: the split of {} is '{}', not train, val or test", source.string(), id, text);
  return *subset;
}

// The 05 of TCGA-05-4244.
std::string site_in_barcode(const std::string& barcode) {
  constexpr size_t kSiteStart = 5, kSiteLength = 2;
  return barcode.substr(kSiteStart, kSiteLength);
}

// Returns why the slide must be left out, or nothing.
std::string read_numbers(const LabelOptions& options, const RowFacts& row, LabelledSlide& slide) {
  for (size_t i = 0; i < row.numbers.size(); ++i) {
    const std::string& column = options.number_columns[i];
    if (row.numbers[i].empty()) return "with a blank " + column;
    const std::optional<double> number = parse_decimal(row.numbers[i]);
    require(number && std::isfinite(*number), "{}: the {} of {} is '{}', not a number", options.table.string(), column,
            slide.input.id, row.numbers[i]);
    slide.numbers[column] = *number;
  }
  return "";
}

}  // namespace

Cohort gather_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs, const LabelRows& rows,
                     LabelReader& labels) {
  Cohort cohort;
  const auto read_row = [&](const std::optional<RowFacts>& row, LabelledSlide& slide) -> std::string {
    if (!row) return "in no row";
    if (rows.has_split && row->split.empty()) return "in no split";
    const bool is_test = subset_named(row->split) == Subset::kTest;
    if (!options.fold_column.empty() && row->fold.empty() && !is_test) return "in no fold";
    const std::string problem = read_numbers(options, *row, slide);
    return problem.empty() ? labels.read(*row, slide, cohort) : problem;
  };
  Spellings patients;
  Spellings sites;
  Spellings folds;
  std::map<std::string, std::vector<std::string>> left_out;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& id = inputs[i].id;
    const std::optional<RowFacts>& row = rows.of_input[i];
    LabelledSlide slide{.input = inputs[i]};
    const std::string problem = read_row(row, slide);
    if (!row || !problem.empty()) {
      left_out[problem].push_back(id);
      continue;
    }
    const std::string barcode = tcga_patient(id);
    const std::string& patient = row->patient.empty() ? barcode : row->patient;
    slide.patient_known = !patient.empty();
    slide.patient = patients(slide.patient_known ? patient : id);
    slide.site = sites(row->site.empty() && !barcode.empty() ? site_in_barcode(barcode) : row->site);
    if (!row->split.empty()) slide.subset = parse_subset(row->split, id, options.table);
    if (subset_named(row->fold) == Subset::kTest) slide.subset = Subset::kTest;
    if (slide.subset != Subset::kTest) slide.fold = folds(row->fold);
    cohort.slides.push_back(std::move(slide));
  }
  for (const auto& [problem, ids] : left_out) {
    cohort.notes.push_back(
        fmt::format("{}: left out, slides {} ({}): {}", options.table.string(), problem, ids.size(), listed(ids)));
  }
  cohort.notes.insert(cohort.notes.end(), rows.notes.begin(), rows.notes.end());
  require(!cohort.slides.empty(), "no input has a label. {}", listed(cohort.notes));
  if (!options.site_map.empty()) merge_sites(cohort, options.site_map);
  return cohort;
}

int count_unknown_patients(const Cohort& cohort) {
  return std::ranges::count(cohort.slides, false, &LabelledSlide::patient_known);
}

}  // namespace milgrad
