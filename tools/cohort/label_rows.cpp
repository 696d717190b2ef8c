#include "milgrad/tools/cohort/label_rows.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/columns.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

auto comparable(const RowFacts& row) {
  const std::string label = stands_for_blank(row.label) ? "" : row.label;
  return std::tuple(folded(label), folded(row.patient), folded(row.site), folded(row.split), folded(row.event),
                    folded(row.fold), row.numbers);
}

std::vector<std::string> column_cells(const Table& table, size_t column) {
  std::vector<std::string> cells(table.rows.size());
  std::ranges::transform(table.rows, cells.begin(), [&](const TableRow& row) { return trimmed(row[column]); });
  return cells;
}

// Whether several ids may lead to the same row, as the slides of one patient do.
enum class RowUse { kExclusive, kShared };

// A table whose rows are looked up by id. It remembers which were used, to list the others.
class KeyedTable {
 public:
  KeyedTable(Table table, const ColumnNames& key, const KnownColumns& known)
      : table_(std::move(table)),
        ids_(column_cells(table_, table_.column(key))),
        index_(table_.source, ids_),
        claimants_(ids_.size()),
        label_(table_.find(known.label)),
        patient_(table_.find(known.patient)),
        site_(table_.find(known.site)),
        split_(find_split_column(table_, known)),
        event_(table_.find(known.event)),
        fold_(table_.find(known.fold)) {}

  std::optional<RowFacts> find(const std::string& id, RowUse use) {
    const std::vector<size_t> rows = index_.find(id);
    if (rows.empty()) return std::nullopt;
    RowFacts first = facts(table_.rows[rows[0]]);
    for (const size_t row : rows) {
      require(use == RowUse::kShared || claimants_[row].empty(), "{}: {} in row {} could be the slide {} or {}",
              table_.source, ids_[row], table_.rows[row].number, claimants_[row], id);
      require(row == rows[0] || comparable(facts(table_.rows[row])) == comparable(first),
              "{}: rows {} and {} disagree about {}", table_.source, table_.rows[rows[0]].number,
              table_.rows[row].number, id);
      claimants_[row] = id;
    }
    if (rows.size() > 1) repeated_.insert(id);
    first.row = &table_.rows[rows[0]];
    return first;
  }

  void add_notes(std::vector<std::string>& notes) const {
    std::vector<std::string> unused;
    for (size_t i = 0; i < ids_.size(); ++i) {
      if (claimants_[i].empty())
        unused.push_back(ids_[i].empty() ? fmt::format("row {}", table_.rows[i].number) : ids_[i]);
    }
    const auto note = [&](const char* what, const std::vector<std::string>& ids) {
      if (!ids.empty()) notes.push_back(fmt::format("{}: {} ({}): {}", table_.source, what, ids.size(), listed(ids)));
    };
    note("rows that match no input", unused);
    note("other sheets with these columns, which --sheet chooses", table_.rival_sheets);
    note("ids in several equal rows, counted once", {repeated_.begin(), repeated_.end()});
  }

  void read_also(const ColumnNames& number_columns) {
    for (const std::string& name : number_columns) numbers_.push_back(table_.column({name}));
  }

  bool has_split() const { return split_.has_value(); }
  const Table& table() const { return table_; }

 private:
  RowFacts facts(const TableRow& row) const {
    const auto cell = [&](std::optional<size_t> column) {
      const std::string text = column ? trimmed(row[*column]) : "";
      require(is_utf8(text), "{}: row {} is not UTF-8; save the table as CSV UTF-8 or .xlsx", table_.source,
              row.number);
      return text;
    };
    const auto fact = [&](std::optional<size_t> column) { return stands_for_blank(cell(column)) ? "" : cell(column); };
    RowFacts found{cell(label_), fact(patient_), fact(site_), fact(split_), fact(event_), fact(fold_)};
    for (const size_t column : numbers_) found.numbers.push_back(fact(column));
    return found;
  }

  Table table_;
  std::vector<std::string> ids_;
  IdIndex index_;
  std::vector<std::string> claimants_;
  std::set<std::string> repeated_;
  std::optional<size_t> label_, patient_, site_, split_, event_, fold_;
  std::vector<size_t> numbers_;
};

// Camelyon16's reference.csv starts with its first slide. A header that we don't know has a "label" that no row
// repeats.
void name_headerless_columns(Table& table, const std::vector<InputFile>& inputs, std::vector<std::string>& notes) {
  const auto first = std::ranges::find_if(table.rows, [](const TableRow& row) { return row.cells.size() >= 2; });
  if (first == table.rows.end()) return;
  const auto same_label = [&](const TableRow& row) { return folded(row[1]) == folded((*first)[1]); };
  const auto is_first = [&](const InputFile& input) { return input.id == slide_id_of((*first)[0]); };
  if (std::ranges::count_if(table.rows, same_label) < 2 && std::ranges::none_of(inputs, is_first)) return;
  table.header = {"slide_id", "label"};
  notes.push_back(
      fmt::format("{}: no header, so column 1 is read as the slide and column 2 as the label", table.source));
}

// CLAM saves three ragged lists of ids, or a row an id with True and False. Either becomes a slide and a split column.
Table read_clam_splits(const std::filesystem::path& path) {
  const ColumnNames names = {"train", "val", "test"};
  const Table saved = read_table(path, names);
  Table table{saved.source, {"slide_id", "split"}};
  for (const std::string& name : names) {
    const size_t column = saved.column({name});
    for (const TableRow& row : saved.rows) {
      const std::string cell = folded(row[column]);
      if (!cell.empty() && cell != "false")
        table.rows.push_back({row.number, {row[cell == "true" ? 0 : column], name}});
    }
  }
  return table;
}

KeyedTable read_slide_table(const std::filesystem::path& path, const KnownColumns& known) {
  if (known.patient.empty() || known.slide.empty())
    fail<UsageError>("--slide-table needs a column of slides and one of patients");
  Table slides = read_table(path, known.all());
  slides.column(known.patient);
  return {std::move(slides), known.slide, known};
}

// A column that the user named must be in one of the tables.
void require_named_columns(const LabelOptions& options, const std::vector<const Table*>& tables) {
  for (const std::string& name :
       {options.slide_column, options.patient_column, options.split_column, options.site_column, options.fold_column}) {
    const auto has_it = [&](const Table* table) { return table->find({name}).has_value(); };
    if (!name.empty() && folded(name) != "none" && std::ranges::none_of(tables, has_it)) tables[0]->column({name});
  }
}

class JoinedTables {
 public:
  JoinedTables(const LabelOptions& options, const std::vector<InputFile>& inputs, std::vector<std::string>& notes)
      : options_(options), known_(options) {
    Table table = read_table(options.table, known_.all(), options.sheet);
    if (table.header.empty()) name_headerless_columns(table, inputs, notes);
    table.column(known_.label);
    if (!known_.event.empty()) table.column(known_.event);
    if (!options.slide_table.empty()) slides_.emplace(read_slide_table(options.slide_table, known_));
    require_named_columns(options, {&table, slides_ ? &slides_->table() : &table});
    by_patient_ = slides_ || (!table.find(known_.slide) && table.find(known_.patient));
    if (!by_patient_ && !table.find(known_.slide)) {
      constexpr size_t kMostColumnsListed = 200;
      fail("{}: no column is named 'slide_id'; it has: {}. Choose one with --slide-column or --patient-column",
           table.source, listed(table.header, kMostColumnsListed));
    }
    labels_.emplace(std::move(table), by_patient_ ? known_.patient : known_.slide, known_);
    labels_->read_also(options.number_columns);
    if (options.split_file.empty()) return;
    const KnownColumns usual({});
    splits_.emplace(read_clam_splits(options.split_file), usual.slide, usual);
  }

  std::optional<RowFacts> find(const std::string& id) {
    std::optional<RowFacts> facts = by_patient_ ? find_by_patient(id) : labels_->find(id, RowUse::kExclusive);
    if (!facts) return facts;
    if (splits_) facts->split = splits_->find(id, RowUse::kExclusive).value_or(RowFacts()).split;
    const std::string patient = facts->patient.empty() ? tcga_patient(id) : facts->patient;
    if (!stands_for_blank(facts->label)) matched_.push_back({facts->row, id, facts->label, patient});
    facts->row = nullptr;  // The table ends with this object.
    return facts;
  }

  bool has_split() const { return splits_ || labels_->has_split() || (slides_ && slides_->has_split()); }

  // Call it after finding every input.
  void refuse_overlooked_columns() const {
    if (options_.patient_column.empty()) refuse_overlooked_patients(labels_->table(), known_, matched_);
    if (has_split()) return;
    refuse_overlooked_split(labels_->table(), known_);
    if (slides_) refuse_overlooked_split(slides_->table(), known_);
  }

  void add_notes(std::vector<std::string>& notes) const {
    for (const auto* table : {&labels_, &slides_, &splits_}) {
      if (*table) (*table)->add_notes(notes);
    }
    if (by_patient_ && !slides_ && matched_.empty())
      notes.emplace_back("the table has a row a patient, so give --slide-table, which has each slide's patient");
  }

 private:
  std::optional<RowFacts> find_by_patient(const std::string& id) {
    const RowFacts by_name{.patient = tcga_patient(id).empty() ? id : tcga_patient(id)};
    const std::optional<RowFacts> slide = slides_ ? slides_->find(id, RowUse::kExclusive) : by_name;
    std::optional<RowFacts> facts = slide ? labels_->find(slide->patient, RowUse::kShared) : std::nullopt;
    if (facts && !slide->site.empty()) facts->site = slide->site;
    if (facts && !slide->split.empty()) facts->split = slide->split;
    if (facts && !slide->fold.empty()) facts->fold = slide->fold;
    return facts;
  }

  const LabelOptions& options_;
  KnownColumns known_;
  bool by_patient_ = false;
  std::optional<KeyedTable> labels_, slides_, splits_;
  std::vector<MatchedRow> matched_;
};

}  // namespace

std::map<std::string, std::string> read_patients(const LabelOptions& options,
                                                 const std::vector<std::string>& slide_ids) {
  KeyedTable slides = read_slide_table(options.slide_table, KnownColumns(options));
  require_named_columns(options, {&slides.table()});
  std::map<std::string, std::string> patients;
  std::map<std::string, std::string> spellings;
  for (const std::string& id : slide_ids) {
    const std::string patient = slides.find(id, RowUse::kExclusive).value_or(RowFacts()).patient;
    if (!patient.empty()) patients[id] = spellings.try_emplace(folded(patient), patient).first->second;
  }
  return patients;
}

LabelRows match_label_rows(const LabelOptions& options, const std::vector<InputFile>& inputs) {
  LabelRows rows;
  JoinedTables tables(options, inputs, rows.notes);
  for (const InputFile& input : inputs) rows.of_input.push_back(tables.find(input.id));
  tables.refuse_overlooked_columns();
  rows.has_split = tables.has_split();
  tables.add_notes(rows.notes);
  return rows;
}

}  // namespace milgrad
