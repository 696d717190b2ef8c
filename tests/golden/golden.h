// These tests hold the program to the results and the files of its release, commit 7afba75. They use nothing but its
// command line.
//
// expected/<test>/ holds what the release wrote in that test. To write them again, after adding a test or
// changing a command, build that commit and run this in the repository's root:
//
//     MILGRAD_GOLDEN_RELEASE=/path/to/its/milgrad build/bin/test_golden
//
// To accept a deliberate change in the results, name the present program there instead, for the tests concerned.
// stored/ holds the files that the tests start from; write_stored_files.cpp says how they were made.
#pragma once

#include <filesystem>
#include <string>

#include "milgrad/tests/support/files.h"

namespace milgrad {

inline const std::filesystem::path kGoldenFolder = "tests/golden";

inline const std::string kExtractSmall = "extract --encoder small-vit --weights encoder --mpp 4 --tile-size 32 ";
inline const std::string kTrainOnFeatures = "train --features features --labels labels.csv --epochs 3 --rate 0.001 ";
inline const std::string kTrainOnTiles =
    "train --tiles tiles --backbone resnet18 --weights trunk.safetensors --rate 0.00001 ";

// The commands that made the folders of stored/. The same ones resume there.
inline const std::string kFinishedRun = kTrainOnFeatures + "--annotations annotations --folds 1 --out finished-run ";
inline const std::string kUnfinishedRun = kTrainOnFeatures + "--recipe clam-mb --folds 2 --out unfinished-run ";
inline const std::string kUnfinishedTileRun =
    kTrainOnTiles + "--recipe tile-baseline --batch 12 --epochs 2 --folds 2 --out unfinished-tile-run ";
inline const std::string kStoredPrediction =
    "predict features/slide_010.h5 features/slide_011.h5 --model finished-run --out predicted ";

// The options of `train --features` with which today's program does what the release does.
std::string as_the_release();

// A network is too large to commit, so stored/ has only its "skeleton": the release's safetensors file without the
// bytes of its weights and its optimiser's moments. That leaves the header, with every name, shape, offset and piece of
// metadata, and a checkpoint's history. filled_skeleton() puts seeded values in the gaps.
std::string skeleton_of(const std::string& safetensors);
std::string filled_skeleton(const std::string& skeleton);

// Runs commands in a scratch folder.
class GoldenTest : public testing::Test {
 protected:
  // Copies these files and folders out of stored/, and fills their skeletons.
  void restore(std::initializer_list<std::string> names) const;
  void write_encoder() const;  // encoder/: a vision transformer of width 16.
  void write_trunk() const;    // trunk.safetensors: a ResNet18.

  // Runs the program in fp32 on the CPU, and returns what it printed. Throws unless it exits with `code`.
  std::string milgrad(const std::string& arguments, const std::string& launcher = "", int code = 0) const;

  // The table must have the release's rows and at least its columns, with equal text and nearly equal numbers.
  void expect_releases(const std::string& table, const std::string& ignored_column = "") const;
  // The same for the numbers in metrics.json, except the intervals, whose method has changed (see CHANGELOG.md).
  void expect_releases_figures(const std::string& file) const;

  std::string content(const std::filesystem::path& name) const;

  ScratchFolder here_;  // NOLINT(readability-identifier-naming)

 private:
  // The path of the release's version of an output, which is first written if the release is the program.
  std::filesystem::path releases_copy(const std::filesystem::path& output) const;
};

}  // namespace milgrad
