#pragma once

#include "milgrad/engine/random.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/metrics/metrics_file.h"

namespace milgrad {

inline const std::string kTrainStudy =
    "train --device cpu --features study --labels study.csv --folds 2 --epochs 3 --rate 0.001 ";
inline const std::string kSurvivalColumns = "--time-column days --event-column status ";

// Has study/ and study.csv: 40 patients, of whom every fourth has two slides and the last ten are for testing. One
// hidden grade shows in the features, and decides the class, the age and the time of death.
class StudyTest : public ProgramTest {
 protected:
  static constexpr int kWidth = 8;
  static constexpr int kTiles = 12;

  static std::vector<float> graded_features(double grade, uint64_t seed) {
    Random random(seed);
    std::vector<float> values(size_t{kTiles} * kWidth);
    for (size_t i = 0; i < values.size(); ++i) values[i] = random.normal() + (i % kWidth < 3 ? 4 * grade - 2 : 0);
    return values;
  }

  void write_bag(const std::string& name, const std::vector<float>& values) const {
    std::vector<TileCorner> corners(values.size() / kWidth);
    for (int64_t i = 0; i < std::ssize(corners); ++i) corners[i] = {i % 4 * 256, i / 4 * 256};
    write_features(here_ / (name + ".h5"), {.width = kWidth, .tile_extent = 256},
                   [&](const AppendTiles& append) { append(values, corners); });
  }

  void SetUp() override {
    std::string table = "slide_id,case_id,label,age,days,status,noise,split\n";
    for (int patient = 0; patient < 40; ++patient) {
      const double grade = patient * 7 % 10 / 9.0;
      for (int slide = 0; slide < (patient % 4 == 0 ? 2 : 1); ++slide) {
        const std::string id = fmt::format("s{:02}{}", patient, slide == 0 ? 'a' : 'b');
        write_bag("study/" + id, graded_features(grade, 2 * patient + slide));
        table += fmt::format("{},p{:02},{},{:.0f},{:.0f},{},{},{}\n", id, patient, grade > 0.5 ? "tumor" : "normal",
                             40 + 45 * grade, 900 * (1 - grade), patient % 3 == 0 ? "Alive" : "Dead",
                             patient < 2 ? "" : std::to_string(patient / 10 % 2), patient < 30 ? "train" : "test");
      }
    }
    here_.write("study.csv", table);
  }

  double figure(const std::string& folder, const std::string& pointer) const {
    return MetricsFile(here_ / folder / "metrics.json").number(pointer);
  }
  double cell(const std::string& file, const std::string& row, const std::string& name) const {
    return std::stod(column(file, name).at(row));
  }
};

}  // namespace milgrad
