#pragma once

#include <sys/wait.h>

#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {

inline std::string content_of(const std::filesystem::path& path) { return read_whole(path, 1 << 26); }

struct Ending {
  int code;
  std::string output;  // Both streams.
};

inline testing::AssertionResult ends_with_code(const Ending& ending, int code, const std::string& text) {
  if (ending.code == code && ending.output.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "wanted " << code << " and '" << text << "', got " << ending.code << ":\n"
                                     << ending.output;
}

// Runs the real program in a scratch folder, offline and with a cache of its own.
class ProgramTest : public testing::Test {
 protected:
  static Ending run_in(const ScratchFolder& folder, const std::string& arguments, const std::string& launcher = "") {
    const std::string command = fmt::format(
        "cd '{}' && unset HF_HOME HF_HUB_CACHE HUGGINGFACE_HUB_CACHE && HF_HUB_OFFLINE=1 "
        "XDG_CACHE_HOME=\"$PWD/.cache\" {} '{}' {} >.output 2>&1",
        folder.path().string(), launcher, MILGRAD_PROGRAM, arguments);
    const int status = std::system(command.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, content_of(folder / ".output")};
  }

  testing::AssertionResult ends(int code, const std::string& arguments, const std::string& text = "") const {
    return ends_with_code(run_in(here_, arguments), code, text);
  }

  // A column of a CSV file, by the first cell of each row.
  std::map<std::string, std::string> column(const std::string& file, const std::string& name) const {
    const Table table = read_table(here_ / file, {name});
    std::map<std::string, std::string> cells;
    for (const TableRow& row : table.rows) cells[row[0]] = row[table.column({name})];
    return cells;
  }

  void copy(const std::string& from, const std::string& to) const {
    create_directories((here_ / to).parent_path());
    std::filesystem::copy(here_ / from, here_ / to, std::filesystem::copy_options::recursive);
  }

  bool same_file(const std::string& a, const std::string& b) const {
    return content_of(here_ / a) == content_of(here_ / b);
  }

  // Each file's digest, by its path from the folder. status.csv has timings, and the ledger holds every attempt.
  Settings files_in(const std::string& folder) const {
    Settings files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(here_ / folder)) {
      const std::string name = entry.path().filename();
      if (entry.is_regular_file() && name != "status.csv" && name != Ledger::kFileName)
        files[entry.path().lexically_relative(here_ / folder)] = digest(content_of(entry));
    }
    return files;
  }

  ScratchFolder here_;  // NOLINT(readability-identifier-naming)
};

inline const std::string kEncoderOptions =
    " --device cpu --encoder resnet18 --weights job/encoder.safetensors --mpp 2 --tile-size 64";
inline const std::string kTrainCommand =
    "train --device cpu --labels job/labels.csv --folds 2 --epochs 8 --rate 0.001 ";

// Has job/, made once: 16 slides (the last 6 for testing), their features, and a run trained with annotations.
class JobTest : public ProgramTest {
 protected:
  void SetUp() override {
    static const ScratchFolder shared;
    static const Ending made = [] {
      write_synthetic_cohort(shared / "job",
                             {.slides = 16, .test_slides = 6, .min_tiles = 20, .max_tiles = 30, .mpp = 2});
      write_safetensors(shared / "job/encoder.safetensors", Encoder::seeded_weights("resnet18", 1));
      Ending extracted = run_in(shared, "extract job/slides --out job/features --threads 3" + kEncoderOptions);
      return extracted.code != 0
                 ? extracted
                 : run_in(
                       shared,
                       kTrainCommand +
                           "--features job/features --annotations job/annotations --recipe clam-mixed --out job/run");
    }();
    ASSERT_TRUE(ends_with_code(made, 0, "positive class: tumor"));
    std::filesystem::create_directory_symlink(shared / "job", here_ / "job");
  }
};

}  // namespace milgrad
