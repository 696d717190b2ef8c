#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "milgrad/tools/job/folder_lock.h"
#include "milgrad/tools/job/ledger.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

// What to do with results that are in a folder already.
enum class Earlier { kResume, kOverwrite };

// The one owner of an output folder: a command writes and deletes through it alone. It replaces or deletes a file only
// if the same command wrote it and it is unchanged since. Names are paths from the folder. Threads may share one.
class OutputFolder {
 public:
  // Locks the folder. Jobs with equal `settings` that take different `parts` of the work can share it.
  OutputFolder(std::filesystem::path folder, std::string command, const Settings& settings = {},
               const std::vector<int>& parts = {});

  // Refuses to go on if this input is one of the files that the command may replace.
  void protect_input(const std::filesystem::path& input) const;
  // Refuses now, before the work, if someone else's file has one of these names.
  void reserve(const std::vector<std::string>& names) const;

  // Records the job's settings in settings.json. Earlier results are resumed if they have the same settings, and
  // otherwise refused. To overwrite them, the job works aside, in a hidden subfolder, until publish().
  void claim(const Settings& settings, Earlier earlier);
  bool works_aside() const { return !aside_.empty(); }
  // Call it when the new results are whole. If they were made aside, they now take the place of all the earlier ones.
  void publish();

  // Where the job's files are at present.
  std::filesystem::path path() const { return folder_ / aside_; }
  static std::filesystem::path aside_path(const std::filesystem::path& folder);

  Destination file(const std::string& name) const;
  // Whether the file is there, as this command wrote it.
  bool has(const std::string& name) const { return ledger_.holds(command_, aside_ + name); }
  // Whether this command ever wrote a file of that name.
  bool wrote(const std::string& name) const { return ledger_.writer(aside_ + name) == command_; }
  // Takes over a file that is known to be ours by other means.
  void adopt(const std::string& name) const;

  // These leave alone what is not ours. `before` spares the files that were written after that moment().
  void remove(const std::string& name) const;
  void remove_all(const std::string& prefix, size_t before = SIZE_MAX) const;
  size_t moment() const { return ledger_.size(); }

  // Takes one more part of the work. False if another job has it.
  bool take(int part) const { return lock_.take(part); }

 private:
  // Unlike the public functions, these take names from the top of the folder, also while the job works aside.
  void refuse_foreign(const std::string& name) const;
  void remove_own(const std::string& name) const;
  std::vector<std::string> published_files() const;
  bool has_results() const;
  Settings recorded_settings(const std::string& name) const;

  std::filesystem::path folder_;
  std::string command_;
  bool shared_;
  mutable Ledger ledger_;  // Before the lock, whose file would pass for a trace of an earlier job.
  FolderLock lock_;
  std::string aside_;  // The subfolder and a slash, or nothing.
};

}  // namespace milgrad
