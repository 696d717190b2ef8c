#include "milgrad/tools/cohort/numbers.h"

#include <set>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/cohort/cases.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/splits.h"

namespace milgrad {
namespace {

class StudyTable : public testing::Test {
 protected:
  // The rows are those of the slides s0, s1...
  void write(const std::string& header, const std::vector<std::string>& rows) {
    std::string table = "slide_id;" + header + "\n";
    inputs.clear();
    for (const std::string& row : rows) {
      inputs.push_back({fmt::format("s{}", inputs.size())});
      table += inputs.back().id + ";" + row + "\n";
    }
    options.table = folder.write("labels.csv", table);
  }

  // Such as "10+ 20 ", with a plus for censoring.
  std::string survival(const std::string& event_column, const std::vector<std::string>& rows) {
    write("days;" + event_column, rows);
    options.time_column = "days";
    options.event_column = event_column;
    std::string text;
    for (const LabelledSlide& slide : read_survival_cohort(options, inputs).slides)
      text += fmt::format("{}{} ", slide.value, slide.event ? "" : "+");
    return text;
  }

  Cohort classes(const std::string& header, const std::vector<std::string>& rows) {
    write(header, rows);
    return read_cohort(options, inputs);
  }

  ScratchFolder folder;
  LabelOptions options;
  std::vector<InputFile> inputs;
};

TEST_F(StudyTable, EventsMeanTheSameHoweverTheyAreTyped) {
  const std::vector<std::pair<std::string, std::string>> spellings = {{"1", "0"},           {"1.0", "0.0"},
                                                                      {"Dead", "alive "},   {"TRUE", "False"},
                                                                      {"yes", "No"},        {"1:DECEASED", "0:LIVING"},
                                                                      {"event", "censored"}};
  for (const auto& [event, censored] : spellings)
    EXPECT_EQ(survival("status", {"0;" + event, "2,5;" + censored, "NA;" + event, "7;", "8;Not Reported"}), "0 2.5+ ")
        << event;
  EXPECT_EQ(survival("censorship", {"1;Dead", "2;Alive"}), "1 2+ ");
}

TEST_F(StudyTable, AmbiguousEventsAreRefusedUntilTheUserSays) {
  for (const char* column :
       {"censorship", "Censored", "CNSR", "is_alive", "survival", "disease_free", "no_event", "in_remission"})
    EXPECT_FAILS(survival(column, {"1;0", "2;1"}), "--event-value") << column;
  EXPECT_FAILS(survival("status", {"1;1", "2;2"}), "which of 1, 2 means that the event happened");
  EXPECT_EQ(survival("survival_status", {"1;0", "2;1"}), "1+ 2 ");
  options.event_values = {"0"};
  EXPECT_EQ(survival("censorship", {"1;0", "2;1"}), "1 2+ ");
  EXPECT_FAILS(survival("status", {"1;1", "2;2"}), "--event-value 0 is not in the column 'status'");
}

TEST_F(StudyTable, TimesThatCanBeMisreadAreRefused) {
  EXPECT_FAILS(survival("status", {"1,234;1", "567;0"}), "could be a decimal point or separate thousands");
  EXPECT_EQ(survival("status", {"1,234;1", "0,5;0"}), "1.234 0.5+ ");
  EXPECT_FAILS(survival("status", {"1.234;1", "567;0"}), "could be a decimal point or separate thousands");
  EXPECT_EQ(survival("status", {"1.234;1", "56.700;0"}), "1.234 56.7+ ");
  EXPECT_FAILS(survival("status", {"5;Dead", ";Alive"}), "no patient is censored");
  EXPECT_FAILS(survival("status", {"5;1", "6;"}), "no patient is censored");
  EXPECT_FAILS(survival("status", {"−3;1"}), "which is negative");
  EXPECT_FAILS(survival("status", {"-3;1", "5;0"}), "the days of s0 is '-3', which is negative");
  EXPECT_FAILS(survival("status", {"2020-01-05;1"}), "which is not a number");
}

TEST_F(StudyTable, NumbersAreNotTakenForClassesButGradesAre) {
  std::vector<std::string> ages, grades;
  for (int i = 0; i < 60; ++i) {
    ages.push_back(std::to_string(30 + i / 2));
    grades.push_back(std::to_string(i % 12));
  }
  EXPECT_FAILS(refuse_numbers_as_classes(classes("label", ages), 5, "labels.csv"), "--value-column");
  EXPECT_NO_THROW(refuse_numbers_as_classes(classes("label", grades), 5, "labels.csv"));
}

TEST_F(StudyTable, APatientsSlidesAreOneCaseIfTheyShareALabel) {
  write("patient;age", {"a;50", "b;60", "a;50", "b;61", "c;70"});
  options.value_column = "age";
  const std::vector<Case> cases = group_cases(read_value_cohort(options, inputs));
  ASSERT_EQ(cases.size(), 4);
  EXPECT_EQ(cases[0].slides, (std::vector<size_t>{0, 2}));
  EXPECT_TRUE(cases[0].whole_patient);
  EXPECT_EQ(cases[1].slides, std::vector<size_t>{1});
  EXPECT_FALSE(cases[1].whole_patient);
  EXPECT_TRUE(cases[3].whole_patient);
}

TEST_F(StudyTable, FoldsComeFromAColumnUnlessThatLeaks) {
  options.fold_column = "Fold";
  const std::vector<Fold> folds = make_folds(
      classes("patient;label;fold", {"a;0;10", "b;1;10.0", "c;0;2", "d;1;2", "e;1;x", "f;0;", "g;0;test"}), 5, 1);
  ASSERT_EQ(folds.size(), 3);
  EXPECT_EQ(folds[0].name, "2");
  EXPECT_EQ(folds[1].validation, (std::vector<size_t>{0, 1}));
  EXPECT_EQ(folds[2].train, (std::vector<size_t>{0, 1, 2, 3}));
  EXPECT_FAILS(make_folds(classes("patient;label;fold", {"a;0;1", "b;1;1", "a;0;2", "d;1;2"}), 5, 1),
               "in more than one fold (1): a");
}

TEST_F(StudyTable, NestedFoldsStopOnPatientsThatAreNeitherTrainedOnNorScored) {
  std::vector<std::string> rows(80);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = fmt::format("p{};{}", i / 2, i / 2 % 2);
  const Cohort cohort = classes("patient;label", rows);
  const std::vector<Fold> plain = make_folds(cohort, 4, 1);
  std::vector<Fold> nested = plain;
  nest_folds(nested, cohort, 1);
  for (size_t k = 0; k < plain.size(); ++k) {
    EXPECT_EQ(plain[k].stopping, plain[k].validation);
    EXPECT_EQ(nested[k].validation, plain[k].validation);
    EXPECT_EQ(nested[k].stopping.size(), 12);
    std::set<size_t> patients;
    for (const std::vector<size_t>& part : {nested[k].train, nested[k].stopping, nested[k].validation}) {
      const size_t before = patients.size();
      for (const size_t slide : part) patients.insert(slide / 2);
      EXPECT_EQ(patients.size() - before, part.size() / 2);
    }
    EXPECT_EQ(patients.size(), 40);
  }
}

}  // namespace
}  // namespace milgrad
