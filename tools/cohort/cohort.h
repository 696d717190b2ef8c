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
  int label = 0;        // An index into Cohort::classes.
  Subset subset = Subset::kTrain;
  bool patient_known = true;  // False if `patient` is only the slide's id.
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
  std::string sheet;               // Optional: of `table`.
  std::filesystem::path site_map;  // Optional: the hospital of each site.
};

// Gives each input its label. Inputs without one are left out and listed in the notes. Classes are sorted by name.
Cohort read_cohort(const LabelOptions& options, const std::vector<InputFile>& inputs);

int count_unknown_patients(const Cohort& cohort);

// The order in which a model holds `classes`. Of two, the positive one comes second: `positive`, or if that is empty
// the one of a well-known pair. Throws UsageError if it can't tell.
std::vector<std::string> positive_last(std::vector<std::string> classes, const std::string& positive);

// Renumbers the labels to follow `classes`, such as a model's. Fails if the cohort has a class that is not among them.
void use_classes(Cohort& cohort, const std::vector<std::string>& classes);

}  // namespace milgrad
