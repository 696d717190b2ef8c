#pragma once

#include <optional>
#include <string>
#include <vector>

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/table/table.h"

// What the columns of a label table mean.
namespace milgrad {

// The names that each column goes by, the preferred one first: the user's, then the usual ones. There are none if the
// user said "none".
struct KnownColumns {
  explicit KnownColumns(const LabelOptions& options);
  ColumnNames all() const;

  ColumnNames slide, patient, label, site, split, event, fold;
};

// Whether a cell says "not known", as "NA" does.
bool stands_for_blank(const std::string& cell);
std::optional<Subset> subset_named(const std::string& cell);

// A column with a name such as "set" is the split only if it holds words such as "test".
std::optional<size_t> find_split_column(const Table& table, const KnownColumns& known);
// Stops to ask if a column that is not used looks like a split.
void refuse_overlooked_split(const Table& table, const KnownColumns& known);

// A slide, its row in a table, and what has been made of it.
struct MatchedRow {
  const TableRow* row;
  std::string slide, label;
  std::string patient;  // Empty if unknown.
};

// Stops to ask if a column that is not used looks like a patient's id, and joins slides that are now apart.
void refuse_overlooked_patients(const Table& table, const KnownColumns& known, const std::vector<MatchedRow>& rows);

}  // namespace milgrad
