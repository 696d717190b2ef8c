#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace milgrad {

// The record of which files in a folder milgrad wrote, and with what content. It is a hidden file that only grows.
// Threads may share one, and processes its file. Names are paths from the folder.
class Ledger {
 public:
  static constexpr const char* kFileName = ".milgrad-files";

  // Creates the folder. One that has no ledger gets one, which starts with the outputs that are recognised there.
  explicit Ledger(std::filesystem::path folder);

  // Call it before the file takes its name, so that a kill can't leave a file of ours unrecorded.
  void record(const std::string& command, const std::string& name, const std::filesystem::path& content);

  // Whether `command` wrote the file that is there now, byte for byte.
  bool holds(const std::string& command, const std::string& name);
  // The command that last wrote a file of this name, or nothing.
  std::string writer(const std::string& name);

  // Counts the records so far.
  size_t size();
  // The files that start with `prefix` and that `command` last wrote within the first `records`, the oldest first.
  std::vector<std::string> names(const std::string& command, const std::string& prefix, size_t records = SIZE_MAX);

 private:
  struct History {
    std::string command;
    size_t last_record = 0;
    std::set<std::string> checksums;  // A kill after the newest record leaves an older content.
  };

  void start(const std::filesystem::path& path);
  void parse(std::string_view records);
  void read_new_records();

  std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::string, History> files_;
  size_t records_ = 0;
  int64_t bytes_read_ = 0;
  std::string unsaved_;  // The first records, while the file can't be written.
};

}  // namespace milgrad
