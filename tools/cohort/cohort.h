#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "milgrad/tools/job/inputs.h"

namespace milgrad {

enum class Subset { kTrain, kValidation, kTest };

struct LabelledSlide {
  InputFile input;
  std::string patient;  // From the table, else from a TCGA barcode, else the slide's id.
  std::string site;     // From the table, else from a TCGA barcode, else empty.
  int label = 0;        // An index into Cohort::classes. The folds are stratified by it.
  Subset subset = Subset::kTrain;
  bool patient_known = true;              // False if `patient` is only the slide's id.
  std::map<std::string, double> numbers;  // From LabelOptions::number_columns.
  double value = 0;                       // The number to predict, or the time of the event or of the last follow-up.
  bool event = false;
  std::string fold;  // From LabelOptions::fold_column.
};

struct Cohort {
  std::vector<std::string> classes;   // For a number or survival, these are only the folds' strata.
  std::vector<LabelledSlide> slides;  // In the order of the inputs.
  std::vector<std::string> notes;     // Lines for the user: what was left out or assumed, and why.
  std::string value_name;             // The column of the numbers or times.
};

struct LabelOptions {
  std::filesystem::path table;        // A row a slide, or a row a patient.
  std::string column;                 // The labels' column; "label" if empty.
  std::filesystem::path slide_table;  // Optional: the patient of each slide.
  std::filesystem::path split_file;   // Optional: CLAM's splits_N.csv or splits_N_bool.csv.
  // Optional: the class of each label. "*" stands for the labels not named, and an empty class leaves slides out.
  std::map<std::string, std::string> classes;
  // Optional: columns that have none of the usual names. "none" says that there is no such column.
  std::string slide_column, patient_column, split_column, site_column;
  std::string sheet;                        // Optional: of `table`.
  std::filesystem::path site_map;           // Optional: the hospital of each site.
  std::vector<std::string> number_columns;  // Optional: further columns. A slide needs a number in each.
  // Instead of `column`: a number to predict, or a time and whether it ended in the event.
  std::string value_column, time_column, event_column;
  std::vector<std::string> event_values;  // Optional: the cells that mean the event. All others then mean censored.
  std::string fold_column;                // Optional: each slide's fold.

  bool has_classes() const { return value_column.empty() && time_column.empty() && event_column.empty(); }
};

struct LabelRows;
struct RowFacts;

// A target's part in reading a cohort.
class LabelReader {
 public:
  virtual ~LabelReader() = default;
  // Sets the slide's label from its row. Returns why the slide must be left out, such as "with a blank label", or
  // nothing.
  virtual std::string read(const RowFacts& row, LabelledSlide& slide, Cohort& cohort) = 0;
};

// Gives each input what its row says. Inputs that lack something are left out and listed in the notes.
Cohort gather_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs, const LabelRows& rows,
                     LabelReader& labels);

int count_unknown_patients(const Cohort& cohort);

}  // namespace milgrad
