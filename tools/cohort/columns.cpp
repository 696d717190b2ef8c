#include "milgrad/tools/cohort/columns.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

ColumnNames usual_patient_names() {
  ColumnNames names = {"case_id",           "patient", "patient_id", "case", "bcr_patient_barcode",
                       "case_submitter_id", "pid",     "mrn"};
  for (const std::string person :
       {"patient", "subject", "participant", "donor", "person", "individual", "pat", "case"}) {
    for (const char* ending : {"", "_id", "_no", "_nr", "_num", "_number", "_code", "_barcode", "_name"})
      names.push_back(person + ending);
  }
  return names;
}

ColumnNames names_for(const std::string& given, ColumnNames usual) {
  if (folded(given) == "none") return {};
  if (!given.empty()) usual.insert(usual.begin(), given);
  return usual;
}

ColumnNames label_names(const LabelOptions& options) {
  for (const std::string& given : {options.value_column, options.time_column, options.column}) {
    if (!given.empty()) return {given};
  }
  return {"label", "labels", "class"};
}

std::set<Subset> subsets_in(const Table& table, size_t column) {
  std::set<Subset> subsets;
  for (const TableRow& row : table.rows) {
    if (const std::optional<Subset> subset = subset_named(row[column])) subsets.insert(*subset);
  }
  return subsets;
}

bool looks_like_a_split(const Table& table, size_t column) {
  static const std::set<std::string> flags = {"istest", "istrain", "isval", "isholdout", "holdout", "testset"};
  static const std::set<std::string> other_words = {"dev",      "development", "derivation", "discovery",
                                                    "internal", "external",    "holdout",    "heldout"};
  std::set<std::string> words;
  for (const TableRow& row : table.rows) {
    if (subset_named(row[column]) || other_words.contains(column_key(row[column]))) words.insert(folded(row[column]));
  }
  return words.size() >= 2 || flags.contains(column_key(table.header[column]));
}

bool is_in_use(const Table& table, const KnownColumns& known, size_t column) {
  return column == table.find(known.slide) || column == table.find(known.patient) ||
         column == table.find(known.label) || column == table.find(known.site) || column == table.find(known.event) ||
         column == table.find(known.fold) || column == find_split_column(table, known);
}

// The slides that have each value of a column.
using SlidesByValue = std::map<std::string, std::vector<const MatchedRow*>>;

bool joins_patients(const SlidesByValue& groups) {
  for (const auto& [value, slides] : groups) {
    for (const MatchedRow* slide : slides) {
      const bool same_patient = !slide->patient.empty() && folded(slide->patient) == folded(slides[0]->patient);
      if (slide != slides[0] && !same_patient) return true;
    }
  }
  return false;
}

// A patient's slides share their label. This asks whether slides with one value do so more than chance would have it.
bool labels_follow(const SlidesByValue& groups, const std::vector<MatchedRow>& rows) {
  constexpr double kUnlikely = 1e-3;
  std::map<std::string, double> shares;
  for (const MatchedRow& row : rows) shares[folded(row.label)] += 1.0 / rows.size();
  double chance = 1;
  for (const auto& [value, slides] : groups) {
    const std::string label = folded(slides[0]->label);
    for (const MatchedRow* slide : slides) {
      if (folded(slide->label) != label) return false;
    }
    chance *= std::pow(shares[label], slides.size() - 1);
  }
  return chance < kUnlikely;
}

// Such as P017: not a stage such as T2, nor a number or a date.
bool is_code(const std::string& value) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  return is_letter(value[0]) && std::ranges::count_if(value, is_digit) >= 2;
}

bool looks_like_ids(const std::string& name, const SlidesByValue& groups, const std::vector<MatchedRow>& rows) {
  // Sites, scanners and grades have few values.
  constexpr size_t kLeastPatients = 4, kMostSlidesEach = 10;
  size_t filled = 0;
  bool all_codes = true;
  bool all_in_slide_ids = true;
  for (const auto& [value, slides] : groups) {
    if (const std::optional<double> number = parse_decimal(value); number && *number != std::round(*number))
      return false;
    filled += slides.size();
    all_codes &= is_code(value);
    for (const MatchedRow* slide : slides) all_in_slide_ids &= folded(slide->slide).find(value) != std::string::npos;
  }
  if (groups.size() < kLeastPatients || groups.size() * kMostSlidesEach < filled) return false;
  const std::string key = column_key(name);
  const bool named_so = key.ends_with("id") || key.ends_with("barcode") || key.starts_with("accession");
  return named_so || all_codes || all_in_slide_ids || labels_follow(groups, rows);
}

}  // namespace

KnownColumns::KnownColumns(const LabelOptions& options)
    : slide(names_for(options.slide_column, {"slide_id", "slide", "slide_name", "filename", "file", "image_id", "image",
                                             "image_name", "wsi", "wsi_id"})),
      patient(names_for(options.patient_column, usual_patient_names())),
      label(label_names(options)),
      site(names_for(options.site_column, {"site", "site_id", "hospital", "center", "centre", "institution",
                                           "source_site", "tissue_source_site", "tss"})),
      split(names_for(options.split_column, {"split"})),
      event(names_for(options.event_column, {})),
      fold(names_for(options.fold_column, {})) {}

ColumnNames KnownColumns::all() const {
  ColumnNames every;
  for (const ColumnNames& names : {slide, patient, label, site, split, event, fold})
    every.insert(every.end(), names.begin(), names.end());
  return every;
}

bool stands_for_blank(const std::string& cell) {
  static const std::set<std::string> blanks = {"",
                                               "na",
                                               "n/a",
                                               "#n/a",
                                               "<na>",
                                               "nan",
                                               "null",
                                               "-",
                                               "--",
                                               "'--",
                                               "?",
                                               "[notavailable]",
                                               "[notapplicable]",
                                               "[notevaluated]",
                                               "[unknown]",
                                               "[discrepancy]"};
  return blanks.contains(folded(cell));
}

std::optional<Subset> subset_named(const std::string& cell) {
  const std::string name = folded(cell);
  if (name == "train" || name == "training") return Subset::kTrain;
  if (name == "val" || name == "valid" || name == "validation") return Subset::kValidation;
  if (name == "test" || name == "testing") return Subset::kTest;
  return std::nullopt;
}

std::optional<size_t> find_split_column(const Table& table, const KnownColumns& known) {
  if (known.split.empty()) return std::nullopt;
  if (const std::optional<size_t> column = table.find(known.split)) return column;
  for (const char* name : {"set", "subset", "partition", "dataset", "data_split", "splits", "train_test"}) {
    const std::optional<size_t> column = table.find({name});
    if (column && column != table.find(known.label) && !subsets_in(table, *column).empty()) return column;
  }
  return std::nullopt;
}

void refuse_overlooked_split(const Table& table, const KnownColumns& known) {
  if (known.split.empty()) return;
  for (size_t column = 0; column < table.header.size(); ++column) {
    if (!looks_like_a_split(table, column) || is_in_use(table, known, column)) continue;
    fail<UsageError>(
        "{0}: the column '{1}' looks like a split into training and test slides. If it is, give --split-column '{1}', "
        "with train, val or test in each row; "
        "if not, --split-column none",
        table.source, table.header[column]);
  }
}

void refuse_overlooked_patients(const Table& table, const KnownColumns& known, const std::vector<MatchedRow>& rows) {
  std::set<std::string> patient_keys;
  for (const std::string& name : known.patient) patient_keys.insert(column_key(name));
  const bool all_known = std::ranges::none_of(rows, [](const MatchedRow& row) { return row.patient.empty(); });
  for (size_t column = 0; column < table.header.size(); ++column) {
    const std::string& name = table.header[column];
    // With a column of cases and one of patients, the second may join what the first keeps apart.
    const bool named_so = patient_keys.contains(column_key(name));
    if (all_known && !named_so) continue;
    SlidesByValue groups;
    for (const MatchedRow& row : rows) {
      if (!stands_for_blank((*row.row)[column])) groups[folded((*row.row)[column])].push_back(&row);
    }
    if (!joins_patients(groups) || !(named_so || looks_like_ids(name, groups, rows)) || is_in_use(table, known, column))
      continue;
    const std::optional<size_t> in_use = table.find(known.patient);
    fail<UsageError>(
        "{0}: the column '{1}' looks like a patient's id, and some slides share one. If it is, give --patient-column "
        "'{1}'; if not, --patient-column {2}",
        table.source, name, in_use ? "'" + table.header[*in_use] + "'" : "none");
  }
}

}  // namespace milgrad
