// Which columns hold the slides, patients, splits and sites.
#include <set>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/splits.h"

namespace milgrad {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Columns : public testing::Test {
 protected:
  // 24 slides, s0 to s23, whose labels change every second slide. `cell` gives one more column.
  Cohort read_with(const std::string& name, const std::function<std::string(int slide)>& cell) {
    std::string table = "slide_id,label," + name + "\n";
    std::vector<InputFile> inputs;
    for (int slide = 0; slide < 24; ++slide) {
      table += fmt::format("s{},{},{}\n", slide, slide / 2 % 2, cell(slide));
      inputs.push_back({fmt::format("s{}", slide)});
    }
    options.table = folder.write("labels.csv", table);
    return read_cohort(options, inputs);
  }

  static std::string two_slides_each(int slide) { return fmt::format("P{:03}", slide / 2); }
  static std::string last_four_for_testing(int slide) { return slide < 20 ? "Train" : "Test"; }

  ScratchFolder folder;
  LabelOptions options;
};

size_t count_of(const Cohort& cohort, std::string LabelledSlide::*fact) {
  std::set<std::string> values;
  for (const LabelledSlide& slide : cohort.slides) values.insert(slide.*fact);
  return values.size();
}

int64_t test_slides(const Cohort& cohort) {
  return std::ranges::count(cohort.slides, Subset::kTest, &LabelledSlide::subset);
}

TEST_F(Columns, HaveTheirUsualNames) {
  for (const char* name : {"subject_id", "Patient No", "participant", "bcr_patient_barcode", "MRN"})
    EXPECT_EQ(count_of(read_with(name, two_slides_each), &LabelledSlide::patient), 12) << name;
  for (const char* name : {"set", "Subset", "partition"})
    EXPECT_EQ(test_slides(read_with(name, last_four_for_testing)), 4) << name;
  EXPECT_EQ(test_slides(read_with("set", [](int slide) { return slide < 20 ? "A" : "B"; })), 0);
}

TEST_F(Columns, ThatLookLikePatientsOrASplitAreAskedAbout) {
  const auto number = [](int slide) { return std::to_string(100 + slide / 2); };
  EXPECT_FAILS(read_with("Proband", two_slides_each), "give --patient-column 'Proband'");
  EXPECT_FAILS(read_with("study_id", number), "give --patient-column 'study_id'");
  EXPECT_FAILS(read_with("Fall", number), "give --patient-column 'Fall'");  // The labels follow it.
  EXPECT_FAILS(read_with("usage", last_four_for_testing), "give --split-column 'usage'");
  EXPECT_FAILS(read_with("set", [](int slide) { return slide < 20 ? "development" : "External"; }), "--split-column");
  EXPECT_FAILS(read_with("is_test", [](int slide) { return slide < 20 ? "0" : "1"; }), "--split-column");

  EXPECT_NO_THROW(read_with("age", [](int slide) { return std::to_string(50 + slide % 11); }));
  EXPECT_NO_THROW(read_with("stage", [](int slide) { return fmt::format("T{}", slide % 5); }));
  EXPECT_NO_THROW(read_with("scan_id", [](int slide) { return fmt::format("X{:03}", slide); }));
}

TEST_F(Columns, AreThoseThatTheUserNames) {
  options = {.patient_column = "proband"};
  EXPECT_EQ(count_of(read_with("Proband", two_slides_each), &LabelledSlide::patient), 12);
  EXPECT_FAILS(read_with("other", two_slides_each), "no column is named 'proband'");
  options = {.patient_column = "none"};
  EXPECT_EQ(count_unknown_patients(read_with("Proband", two_slides_each)), 24);
  options = {.split_column = "usage"};
  EXPECT_EQ(test_slides(read_with("usage", last_four_for_testing)), 4);
  options = {.split_column = "none"};
  EXPECT_EQ(test_slides(read_with("split", last_four_for_testing)), 0);
  options = {.site_column = "lab"};
  EXPECT_EQ(count_of(read_with("lab", [](int slide) { return slide < 8 ? "a" : "b"; }), &LabelledSlide::site), 2);
  options = {.slide_column = "scan"};
  const Cohort shifted = read_with("scan", [](int slide) { return fmt::format("s{}", (slide + 2) % 24); });
  EXPECT_EQ(shifted.slides[0].label, 1);
}

TEST_F(Columns, SiteFoldsHoldOutHospitalsAndNotCodes) {
  const auto code = [](int slide) { return fmt::format("{:02}", slide / 2 % 6); };  // Each has one class.
  EXPECT_FAILS(make_folds(read_with("site", code), 3, 1, KeepTogether::kSites), "--site-map");

  options.site_map = folder.write("map.csv", "Code;Hospital\n0;Essen\n1;ESSEN\n2;Mayo\n3;Mayo\n4;Duke\n5;Duke\n");
  const Cohort cohort = read_with("site", code);
  for (const Fold& fold : make_folds(cohort, 3, 1, KeepTogether::kSites)) {
    ASSERT_EQ(fold.validation.size(), 8);
    for (const size_t slide : fold.train) EXPECT_NE(cohort.slides[slide].site, cohort.slides[fold.validation[0]].site);
  }
  options.site_map = folder.write("map.csv", "site,hospital\n00,Essen\n01,Essen\n");
  EXPECT_THAT(read_with("site", code).notes,
              Contains(HasSubstr("lacks these sites, so each counts as a hospital (4)")));
  options.site_map = folder.write("map.csv", "site,hospital\n00,Essen\n0,Mayo\n");
  EXPECT_FAILS(read_with("site", code), "gives the site 0 a second hospital");
}

TEST(RealTables, TheTcgaCdrWorkbookGivesLabelsAndHospitalsUnedited) {
  SKIP_WITHOUT_TEST_DATA();
  const auto workbook = test_data() / "tables/TCGA-CDR-SupplementalTableS1.xlsx";
  const std::vector<InputFile> inputs = {
      {"TCGA-05-4244-01Z-00-DX1"}, {"TCGA-18-3406-01Z-00-DX1"}, {"TCGA-22-0940-01Z-00-DX1"}};
  LabelOptions options{.table = workbook, .column = "type", .site_map = workbook};
  const Cohort cohort = read_cohort(options, inputs);
  ASSERT_EQ(cohort.slides.size(), 3);
  EXPECT_THAT(cohort.classes, testing::ElementsAre("LUAD", "LUSC"));
  const LabelledSlide& first = cohort.slides[0];
  EXPECT_THAT(std::tie(first.patient, first.site, first.label, first.subset, first.patient_known),
              testing::FieldsAre("TCGA-05-4244", "indivumed", 0, Subset::kTrain, true));
  EXPECT_THAT(cohort.slides[2].site, HasSubstr("mayo"));

  options = {.table = workbook, .column = "type", .sheet = "extraendpoints"};
  EXPECT_EQ(read_cohort(options, inputs).classes, cohort.classes);
  options.sheet = "missing";
  EXPECT_FAILS(read_cohort(options, inputs), "TSS_Info");
}

}  // namespace
}  // namespace milgrad
