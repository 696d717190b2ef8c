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
};

struct Cohort {
  std::vector<std::string> classes;
  std::vector<LabelledSlide> slides;  // In the order of the inputs.
  std::vector<std::string> notes;     // Lines for the user: what was left out or assumed, and why.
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
};

// A target's part in reading a cohort.
class LabelReader {
 public:
  virtual ~LabelReader() = default;
  // Sets the slide's label from its cell. Returns why the slide must be left out, such as "with a blank label", or
  // nothing.
  virtual std::string read(const std::string& cell, LabelledSlide& slide, Cohort& cohort) = 0;
};

struct LabelRows;

// Gives each input what its row says. Inputs that lack something are left out and listed in the notes.
Cohort gather_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs, const LabelRows& rows,
                     LabelReader& labels);

int count_unknown_patients(const Cohort& cohort);

}  // namespace milgrad
