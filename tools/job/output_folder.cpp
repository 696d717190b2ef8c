#include "milgrad/tools/job/output_folder.h"

#include <algorithm>
#include <ranges>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr const char* kAside = ".next/";
constexpr const char* kSettingsFile = "settings.json";

std::string differences_from(const Settings& found, Settings wanted) {
  for (const auto& [name, value] : found) wanted.try_emplace(name);
  wanted.erase("version");  // A later milgrad resumes an earlier one's work.
  return settings_differences(found, wanted);
}

}  // namespace

OutputFolder::OutputFolder(std::filesystem::path folder, std::string command, const Settings& settings,
                           const std::vector<int>& parts)
    : folder_(std::move(folder)),
      command_(std::move(command)),
      shared_(!parts.empty()),
      ledger_(folder_),
      lock_(folder_, settings, parts) {}

std::filesystem::path OutputFolder::aside_path(const std::filesystem::path& folder) { return folder / kAside; }

void OutputFolder::protect_input(const std::filesystem::path& input) const {
  if (!is_regular_file(input)) return;
  if (ledger_.writer(relative(input, folder_)) != command_) return;
  fail<UsageError>("{}: is an input, and this command would replace it; choose another --out", input.string());
}

void OutputFolder::reserve(const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    refuse_foreign(name);
    const std::filesystem::path subfolder = (folder_ / name).parent_path();
    if (exists(subfolder) && !is_directory(subfolder))
      fail<UsageError>("{}: is a file, where milgrad needs a folder; move it, or choose another --out",
                       subfolder.string());
  }
}

void OutputFolder::claim(const Settings& settings, Earlier earlier) {
  const bool has_earlier = has_results();  // First, since another shard writes its settings before any result.
  refuse_foreign(kSettingsFile);
  const std::string differences = differences_from(recorded_settings(kSettingsFile), settings);
  if (has_earlier && (earlier == Earlier::kOverwrite || !differences.empty())) {
    const bool begun = differences_from(recorded_settings(std::string(kAside) + kSettingsFile), settings).empty();
    if (shared_ || (earlier == Earlier::kResume && !begun)) {
      fail<UsageError>("{}: holds results that were made with {}; choose another --out, or add --overwrite",
                       folder_.string(), differences);
    }
    aside_ = kAside;
    if (begun) return;
    remove_all("");
  } else if (differences.empty()) {
    return;
  }
  write_whole(file(kSettingsFile), settings_to_json(settings));
}

// Files go in the reverse of the order in which they were written, and come in that order. So whenever a kill comes,
// the folder is as a job had it at some moment, and can be resumed.
void OutputFolder::publish() {
  if (!works_aside()) return;
  std::vector<std::string> names;
  for (const std::string& name : ledger_.names(command_, aside_)) {
    if (exists(folder_ / name)) names.push_back(name.substr(aside_.size()));
  }
  reserve(names);
  const std::vector<std::string> earlier = published_files();
  for (const std::string& name : earlier | std::views::reverse) remove_own(name);
  for (const std::string& name : names) {
    ledger_.record(command_, name, path() / name);
    create_directories((folder_ / name).parent_path());
    rename(path() / name, folder_ / name);
    remove_own(aside_ + name);  // For the folders that it leaves empty.
  }
  aside_.clear();
}

Destination OutputFolder::file(const std::string& name) const {
  return {path() / name, [this, name = aside_ + name](const std::filesystem::path& finished) {
            refuse_foreign(name);
            ledger_.record(command_, name, finished);
          }};
}

void OutputFolder::adopt(const std::string& name) const { ledger_.record(command_, aside_ + name, path() / name); }

void OutputFolder::remove(const std::string& name) const { remove_own(aside_ + name); }

void OutputFolder::remove_all(const std::string& prefix, size_t before) const {
  const std::vector<std::string> names = ledger_.names(command_, aside_ + prefix, before);
  for (const std::string& name : names | std::views::reverse) remove_own(name);
}

void OutputFolder::refuse_foreign(const std::string& name) const {
  const std::filesystem::path path = folder_ / name;
  if (!exists(symlink_status(path)) || ledger_.holds(command_, name)) return;
  const std::string writer = ledger_.writer(name);
  if (!writer.empty() && writer != command_)
    fail<UsageError>("{}: holds the results of `milgrad {}`; choose another --out", folder_.string(), writer);
  fail<UsageError>("{}: {}, so milgrad won't replace it; move it, or choose another --out", path.string(),
                   writer.empty() ? "is not a file that milgrad wrote here" : "has changed since it was written");
}

void OutputFolder::remove_own(const std::string& name) const {
  if (ledger_.writer(name) != command_) return;
  if (ledger_.holds(command_, name)) std::filesystem::remove(folder_ / name);
  if (shared_) return;  // Another job may be about to write into an empty folder.
  std::error_code not_empty;
  for (auto above = std::filesystem::path(name).parent_path(); !above.empty(); above = above.parent_path()) {
    if (is_directory(symlink_status(folder_ / above))) std::filesystem::remove(folder_ / above, not_empty);
  }
}

std::vector<std::string> OutputFolder::published_files() const {
  std::vector<std::string> names = ledger_.names(command_, "");
  std::erase_if(names, [&](const std::string& name) { return name.starts_with(kAside) || !exists(folder_ / name); });
  return names;
}

// A job that failed outright leaves only its bookkeeping.
bool OutputFolder::has_results() const {
  return std::ranges::any_of(published_files(), [](const std::string& name) {
    return name != kSettingsFile && name != "status.csv" && !name.starts_with(".shards/");
  });
}

Settings OutputFolder::recorded_settings(const std::string& name) const {
  return ledger_.holds(command_, name) ? read_settings(folder_ / name) : Settings();
}

}  // namespace milgrad
