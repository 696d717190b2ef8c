// Studies on TCGA's bags, with default settings. They take minutes.

#include <sstream>

#include "milgrad/engine/random.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/metrics/metrics_file.h"

namespace milgrad {
namespace {

class DISABLED_RealStudies : public ProgramTest {  // NOLINT(readability-identifier-naming)
 protected:
  void SetUp() override {
    SKIP_WITHOUT_TEST_DATA();
    create_directory_symlink(absolute(test_data() / "tcga-bags"), here_ / "tcga");
  }

  double figure(const std::string& folder, const std::string& pointer) const {
    return MetricsFile(here_ / folder / "metrics.json").number(pointer);
  }

  double flagged_share(const std::string& cohort, const std::function<bool(const std::string& fold)>& in_fold) const {
    const std::map<std::string, std::string> flags = column("out/patients.csv", "unfamiliar");
    double patients = 0, flagged = 0;
    for (const auto& [patient, fold] : column("tcga/" + cohort, "fold")) {
      if (!in_fold(fold)) continue;
      patients += 1;
      flagged += std::stod(flags.at(patient));
    }
    fmt::print("{}: {} of {} patients are flagged\n", cohort, flagged, patients);
    return flagged / patients;
  }
};

const std::string kTrainOnTcga = "train --device cpu --features tcga/features --overwrite --out run ";

TEST_F(DISABLED_RealStudies, EachIsOneCommandAndBeatsChance) {
  for (const TableRow& study : read_table(here_ / "tcga/studies.tsv", {"study"}).rows) {
    std::string first, second;
    std::istringstream(study[3]) >> first >> second;
    const std::map<std::string, std::pair<std::string, std::string>> kinds = {
        {"classes", {"--label-column " + first + (study[1] == "lung.csv" ? " --positive LUSC" : ""), "auc"}},
        {"value", {"--value-column " + first, "pearson"}},
        {"survival", {fmt::format("--time-column {} --event-column {}", first, second), "c_index"}}};
    const auto& [options, key] = kinds.at(study[2]);
    ASSERT_TRUE(
        ends(0, fmt::format("{}--labels tcga/{} --fold-column fold --epochs 3 {}", kTrainOnTcga, study[1], options)));
    EXPECT_GT(figure("run", "/patients/validation/" + key + "/low"), key == "pearson" ? 0 : 0.5) << study[0];
  }
}

TEST_F(DISABLED_RealStudies, ShuffledLabelsGiveChance) {
  constexpr int kSeeds = 20;
  constexpr int kPatients = 80;
  std::vector<std::string> patients;
  for (const auto& [patient, label] : column("tcga/lung.csv", "label")) patients.push_back(patient);
  for (const std::string nested : {"", "--nested"}) {
    double auc = 0, accuracy = 0;
    for (int seed = 1; seed <= kSeeds; ++seed) {
      Random(seed).shuffle(patients);
      std::string table = "case_id,label\n";
      for (int i = 0; i < kPatients; ++i) table += fmt::format("{},{}\n", patients[i], i % 2);
      here_.write("shuffled.csv", table);
      ASSERT_TRUE(ends(0, fmt::format("{}--labels shuffled.csv --seed {} {}", kTrainOnTcga, seed, nested)));
      auc += figure("run", "/patients/validation/auc/value") / kSeeds;
      accuracy += figure("run", "/patients/validation/accuracy/value") / kSeeds;
    }
    fmt::print("shuffled labels {}: AUC {:.3f}, accuracy {:.3f}\n", nested, auc, accuracy);
    // Patients who choose the epoch raise their own AUC, as docs/statistics.md says. Only --nested promises chance.
    if (!nested.empty()) {
      EXPECT_NEAR(auc, 0.5, 0.03);
    }
    EXPECT_NEAR(accuracy, 0.5, 0.03) << nested;
  }
}

// Each fold is the test set in turn. On one alone, even a perfectly calibrated model has an error of about 0.04.
TEST_F(DISABLED_RealStudies, ALungModelIsCalibratedAndKnowsOtherOrgans) {
  const std::map<std::string, std::string> folds = column("tcga/lung.csv", "fold");
  const std::map<std::string, std::string> labels = column("tcga/lung.csv", "label");
  ScoredSlides unseen;
  for (const std::string test_fold : {"5", "4", "3", "2", "1"}) {
    std::string table = "case_id,label,fold\n";
    for (const auto& [patient, fold] : folds)
      table += fmt::format("{},{},{}\n", patient, labels.at(patient), fold == test_fold ? "test" : fold);
    here_.write("lung.csv", table);
    ASSERT_TRUE(ends(0, kTrainOnTcga + "--labels lung.csv --positive LUSC --fold-column fold"));
    for (const auto& [patient, probability] : column("run/patients.csv", "p_LUSC")) {
      if (folds.at(patient) != test_fold) continue;
      unseen.probabilities.insert(unseen.probabilities.end(), {1 - std::stod(probability), std::stod(probability)});
      unseen.labels.push_back(labels.at(patient) == "LUSC" ? 1 : 0);
    }
  }
  const double error = classification_metrics(unseen, 0.5).at("calibration_error").value;
  fmt::print("calibration error on {} unseen patients: {:.3f}\n", unseen.labels.size(), error);
  EXPECT_LT(error, 0.04);

  ASSERT_TRUE(ends(0, "predict tcga/features --model run --no-maps --out out"));
  const auto any_fold = [](const std::string&) { return true; };
  EXPECT_LE(flagged_share("lung.csv", [](const std::string& fold) { return fold == "1"; }), 0.07);
  EXPECT_GE(flagged_share("glioma.csv", any_fold), 0.9);
  EXPECT_GE(flagged_share("kidney.csv", any_fold), 0.7);
}

}  // namespace
}  // namespace milgrad
