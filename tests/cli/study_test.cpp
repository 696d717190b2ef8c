// A whole study: patients, numbers, survival, several targets and comparisons.

#include "milgrad/tests/cli/study.h"

#include "milgrad/tools/inference/model_file.h"

namespace milgrad {
namespace {

using Study = StudyTest;
using testing::HasSubstr;
using testing::Not;

const std::string kPredictStudy = "predict study --slide-table study.csv ";

TEST_F(Study, EveryTargetIsLearntAndScoredAlikeByTrainAndEvaluate) {
  struct Kind {
    std::string labels, training, figure, column;
  };
  for (const Kind& kind : {Kind{"", "", "auc", "p_tumor"}, Kind{"--value-column age ", "", "pearson", "value"},
                           Kind{kSurvivalColumns, "--recipe clam-mb ", "c_index", "risk"},
                           Kind{kSurvivalColumns, "--batch 5 ", "c_index", "risk"}}) {
    SCOPED_TRACE(kind.labels + kind.training);
    ASSERT_TRUE(ends(0, kTrainStudy + kind.labels + kind.training + "--overwrite --out run", "test (10 patients)"));
    const std::string pointer = "/patients/test/" + kind.figure;
    EXPECT_GT(figure("run", pointer + "/value"), 0.8);
    EXPECT_LT(figure("run", pointer + "/p_value"), 0.05);
    EXPECT_GE(figure("run", pointer + "/fold_deviation"), 0);
    EXPECT_EQ(figure("run", "/test/slides"), 12);
    EXPECT_EQ(column("run/patients.csv", "set").size(), 40);

    ASSERT_TRUE(ends(0, "predict study/s3[0-9]*.h5 --slide-table study.csv --model run --overwrite --out out"));
    EXPECT_NEAR(cell("out/patients.csv", "p32", kind.column), cell("run/patients.csv", "p32", kind.column), 1e-4);
    EXPECT_GT(cell("out/patients.csv", "p32", "disagreement"), 0);
    EXPECT_TRUE(exists(here_ / "out/s32b/heatmap.png"));
    ASSERT_TRUE(ends(0, "evaluate out --labels study.csv " + kind.labels, "test (10 patients)"));
    EXPECT_NEAR(figure("out", pointer + "/value"), figure("run", pointer + "/value"), 1e-6);
  }
  EXPECT_THAT(content_of(here_ / "out/plots/test-kaplan-meier.svg"), HasSubstr("Number at risk"));
  EXPECT_LT(figure("run", "/patients/validation/log_rank/p_value"), 0.01);
  EXPECT_TRUE(
      ends(2, "evaluate out --labels study.csv", "its model predicts survival (--time-column and --event-column)"));
  EXPECT_TRUE(
      ends(1, "predict study --model run/folds/fold1.safetensors --out fold", "give the run's model.safetensors"));
  EXPECT_TRUE(ends(2, "weights convert run/folds/fold1.safetensors --clam-names --out head.pt", "predicts no classes"));
}

TEST_F(Study, APatientIsTheirSlidesTogether) {
  std::vector<float> both = graded_features(0, 0);
  const std::vector<float> second = graded_features(0, 1);
  both.insert(both.end(), second.begin(), second.end());
  write_bag("both", both);
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --out run"));
  ASSERT_TRUE(ends(0, "predict both.h5 --model run --out both"));
  ASSERT_TRUE(ends(0, kPredictStudy + "--model run --no-maps --out out"));
  EXPECT_EQ(cell("out/patients.csv", "p00", "value"), cell("both/predictions.csv", "both", "value"));
  EXPECT_NE(cell("out/patients.csv", "p00", "value"), cell("out/predictions.csv", "s00a", "value"));

  for (const char* shard : {"0/2", "1/2"})
    ASSERT_TRUE(ends(0, kPredictStudy + "--model run --no-maps --out shards --shard " + shard));
  EXPECT_TRUE(same_file("shards/patients.csv", "out/patients.csv"));

  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --by-slide --out slides"));
  EXPECT_FALSE(same_file("slides/history.csv", "run/history.csv"));
  EXPECT_TRUE(ends(2, kTrainStudy + "--value-column age --out slides", "holds results that were made with bags"));

  here_.write("study/s00b.h5", "damaged");
  EXPECT_TRUE(
      ends(1, kPredictStudy + "--model run --no-maps --out out", "p00: the patient has no prediction: s00b failed"));
  EXPECT_EQ(column("out/patients.csv", "value").size(), 39);
}

TEST_F(Study, APatientWithDifferentLabelsIsScoredBySlide) {
  std::string table = content_of(here_ / "study.csv");
  table.replace(table.find("s00b,p00,normal"), 15, "s00b,p00,tumor");
  here_.write("study.csv", table);
  ASSERT_TRUE(ends(0, kTrainStudy + "--out run", "patients whose slides have different labels (1): p00"));
  EXPECT_EQ(column("run/predictions.csv", "label").at("s00b"), "tumor");
  EXPECT_FALSE(column("run/patients.csv", "label").contains("p00"));
  EXPECT_EQ(figure("run", "/patients/validation/patients"), 29);
}

TEST_F(Study, SlidesThatWereNotScoredTogetherAreAveragedWithANote) {
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --out run"));
  ASSERT_TRUE(ends(0, "predict study --model run --no-maps --out out"));
  EXPECT_TRUE(ends(0, "evaluate out --labels study.csv", "2 patients get the mean of their slides' predictions"));
}

TEST_F(Study, SeveralTargetsAreOrdinaryRunsWithASummary) {
  const std::string several =
      kTrainStudy + "--label-column label --label-column noise --value-column age " + kSurvivalColumns;
  ASSERT_TRUE(ends(0, several + "--out all", "summary: all/summary.html"));
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --out age"));
  EXPECT_TRUE(same_file("all/age/model.safetensors", "age/model.safetensors"));
  EXPECT_EQ(figure("all/noise", "/patients/validation/patients"), 28);

  // Each target's last row is that of validation.
  EXPECT_EQ(column("all/summary.csv", "figure").at("survival"), "c_index");
  EXPECT_NEAR(cell("all/summary.csv", "age", "low"), figure("age", "/patients/validation/pearson/low"), 1e-8);
  EXPECT_EQ(cell("all/summary.csv", "noise", "q_value"), cell("all/summary.csv", "noise", "p_value"));
  EXPECT_GT(cell("all/summary.csv", "age", "q_value"), cell("all/summary.csv", "age", "p_value"));
  EXPECT_LT(cell("all/summary.csv", "age", "q_value"), 0.001);

  ASSERT_TRUE(ends(0, several + "--only-fold 2 --out tasks", "the last task to end"));
  ASSERT_TRUE(ends(0, several + "--only-fold 1 --out tasks"));
  EXPECT_TRUE(same_file("tasks/summary.csv", "all/summary.csv"));

  for (const char* folder : {"all", "all/age", "all/survival"}) remove(here_ / folder / Ledger::kFileName);
  EXPECT_TRUE(ends(0, several + "--overwrite --out all"));

  EXPECT_TRUE(ends(2, several + "--balanced --out bad", "age: --balanced is for classes"));
  EXPECT_TRUE(ends(1, several + "--value-column status --out bad", "status: study.csv: the status of s00a is 'Alive'"));
  EXPECT_FALSE(exists(here_ / "bad"));
  here_.write("mine/summary.csv", "my own");
  EXPECT_TRUE(ends(2, several + "--out mine", "summary.csv"));
  EXPECT_EQ(content_of(here_ / "mine/summary.csv"), "my own");
}

TEST_F(Study, CalibrationAndTheThresholdsGoalAreKeptInTheModel) {
  ASSERT_TRUE(ends(0, kTrainStudy + "--no-calibration --out raw"));
  ASSERT_TRUE(ends(0, kTrainStudy + "--sensitivity 1 --out run"));
  EXPECT_TRUE(same_file("raw/history.csv", "run/history.csv"));
  EXPECT_TRUE(load_model(here_ / "raw").info.calibration.changes_nothing());
  const ModelInfo model = load_model(here_ / "run").info;
  EXPECT_FALSE(model.calibration.changes_nothing());
  const std::map<std::string, std::string> sets = column("raw/patients.csv", "set");
  double least = 1;
  for (const auto& [patient, label] : column("raw/patients.csv", "label")) {
    if (label == "tumor" && sets.at(patient) == "validation")
      least = std::min(least, cell("raw/patients.csv", patient, "p_tumor"));
  }
  EXPECT_LT(model.threshold, model.calibration({1 - least, least})[1]);
  EXPECT_EQ(figure("run", "/patients/test/by_class/1/count"), 5);
  const Ending again = run_in(here_, kTrainStudy + "--sensitivity 1 --profile --overwrite --out raw");
  EXPECT_THAT(again.output, Not(HasSubstr("validate"))) << "it trains nothing again";
  EXPECT_TRUE(same_file("raw/model.safetensors", "run/model.safetensors"));
  EXPECT_THAT(run_in(here_, kTrainStudy + "--seed 2 --profile --overwrite --out raw").output, HasSubstr("validate"));
  EXPECT_TRUE(ends(2, kTrainStudy + "--sensitivity 95 --out other", "such as 0.95"));
  EXPECT_TRUE(ends(2, kTrainStudy + "--value-column age --specificity 0.9 --out other", "are for two classes"));
}

TEST_F(Study, WithNestedFoldsTheScoredPatientsChangeNoNetwork) {
  ASSERT_TRUE(ends(0, kTrainStudy + "--nested --out before", "validation (30 patients)"));
  const std::string fold = column("before/patients.csv", "fold").at("p01");
  write_bag("study/s01a", graded_features(0, 99));
  ASSERT_TRUE(ends(0, kTrainStudy + "--nested --out after"));
  const std::string own = "/folds/fold" + fold + ".safetensors";
  EXPECT_TRUE(same_file("before" + own, "after" + own));
  EXPECT_FALSE(same_file("before/history.csv", "after/history.csv"));
}

TEST_F(Study, AnUnfamiliarSlideIsFlaggedEverywhere) {
  ASSERT_TRUE(ends(0, kTrainStudy + "--out run"));
  write_bag("new/usual", graded_features(0.5, 1000));
  std::vector<float> odd = graded_features(0.5, 1001);
  for (float& value : odd) value *= 4;
  write_bag("new/odd", odd);
  ASSERT_TRUE(ends(0, "predict new --model run --out out", "may not hold (1 of 2): odd"));
  using Cells = std::map<std::string, std::string>;
  for (const char* table : {"out/predictions.csv", "out/patients.csv"})
    EXPECT_EQ(column(table, "unfamiliar"), (Cells{{"odd", "1"}, {"usual", "0"}}));
  EXPECT_THAT(content_of(here_ / "out/index.html"), HasSubstr("no: unfamiliar"));
  here_.write("new.csv", "slide_id,label\nusual,normal\nodd,tumor\n");
  EXPECT_TRUE(ends(0, "evaluate out --labels new.csv", "warning: unlike the model's training slides"));
}

TEST_F(Study, CompareScoresRunsOnThePatientsThatTheyShare) {
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --out a"));
  std::filesystem::remove(here_ / "study/s01a.h5");
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column age --seed 2 --out b"));
  ASSERT_TRUE(ends(0, "compare a b --out both", "validation (29 patients)"));
  const Table table = read_table(here_ / "both/comparison.csv", {"run"});
  const TableRow& pearson_of_b = table.rows.at(4);
  ASSERT_EQ(pearson_of_b[0] + pearson_of_b[1] + pearson_of_b[2], "testbpearson");
  const double gap = figure("b", "/patients/test/pearson/value") - figure("a", "/patients/test/pearson/value");
  EXPECT_NEAR(std::stod(pearson_of_b[table.column({"difference"})]), gap, 1e-6);
  EXPECT_TRUE(exists(here_ / "both/plots/validation-compared-scatter.svg"));

  ASSERT_TRUE(ends(0, kPredictStudy + "--model a --no-maps --out predicted"));
  EXPECT_TRUE(ends(2, "compare a predicted", "give --labels"));
  ASSERT_TRUE(ends(0, "compare a predicted --labels study.csv --out both", "test (10 patients)"));
  EXPECT_FALSE(exists(here_ / "both/plots/validation-compared-scatter.svg"));

  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column days --out days"));
  EXPECT_TRUE(ends(1, "compare a days", "have different labels for p30"));
  ASSERT_TRUE(ends(0, kTrainStudy + "--out classes"));
  EXPECT_TRUE(ends(2, "compare a classes", "classes predicts the classes normal, tumor"));
  EXPECT_TRUE(ends(0, "compare classes classes --out same", "difference 0.000 (0.000 to 0.000)"));
}

TEST_F(Study, NumbersGivenAsClassesGetOneLine) {
  std::string table = "slide_id,score\n";
  for (const auto& [id, patient] : column("study.csv", "case_id"))
    table += fmt::format("{},{}.5\n", id, patient.substr(1));
  here_.write("scores.csv", table);
  const Ending ending = run_in(here_, "train --features study --labels scores.csv --label-column score --out run");
  EXPECT_TRUE(ends_with_code(ending, 2, "--value-column"));
  EXPECT_EQ(std::ranges::count(ending.output, '\n'), 1);
}

TEST_F(Study, AColumnsNameStaysText) {
  std::string table = content_of(here_ / "study.csv");
  table.replace(table.find(",age,"), 5, ",=<b>../x,");
  here_.write("study.csv", table);
  ASSERT_TRUE(ends(0, kTrainStudy + "--value-column '=<b>../x' --value-column days --out all"));
  for (const char* page : {"all/summary.html", "all/__b____x/report.html"}) {
    EXPECT_THAT(content_of(here_ / page), HasSubstr("=&#60;b&#62;../x"));
    EXPECT_THAT(content_of(here_ / page), Not(HasSubstr("<b>../x")));
  }
  EXPECT_THAT(content_of(here_ / "all/summary.csv"), HasSubstr("'=<b>"));
}

}  // namespace
}  // namespace milgrad
