#include "milgrad/tools/job/ledger.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/checksum.h"
#include "milgrad/tools/job/kept_copies.h"
#include "milgrad/tools/job/unrecorded_outputs.h"
#include "milgrad/weights/files/lock_file.h"

namespace milgrad {
namespace {

constexpr std::string_view kLedgerHeading = "The files that milgrad wrote here. It replaces and deletes no others.\n";

// A name may hold any byte but zero. The zeros on both sides keep a record that was cut short apart from the next.
std::string ledger_record(const std::string& command, const std::string& name, const std::filesystem::path& content) {
  return fmt::format("{0}{1} {2} {3}{0}\n", '\0', file_checksum(content), command, name);
}

bool append_to(const std::filesystem::path& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary | std::ios::app);
  file << text;
  file.close();
  return file.good();
}

}  // namespace

Ledger::Ledger(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  create_directories(folder_, error);
  require(!error, "{}: cannot create this folder: {}", folder_.string(), error.message());
  const std::filesystem::path path = folder_ / kFileName;
  const LockFile turn(path);
  turn.wait_for_turn();
  if (!exists(path) || file_size(path) == 0) start(path);
  read_new_records();
}

void Ledger::start(const std::filesystem::path& path) {
  const bool writable = append_to(path, "");
  std::string records(kLedgerHeading);
  for (const auto& [command, name] : unrecorded_outputs(folder_)) {
    // Without a checksum from its writing, an edit can't be ruled out.
    const bool editable = !name.starts_with('.') && !name.ends_with(".safetensors");
    if (writable && editable) keep_copy(folder_, name);
    records += ledger_record(command, name, folder_ / name);
  }
  if (append_to(path, records)) return;
  // A finished run can be printed again from a folder that is read-only.
  std::error_code ignored;
  resize_file(path, 0, ignored);
  parse(records);
  unsaved_ = records;
}

void Ledger::record(const std::string& command, const std::string& name, const std::filesystem::path& content) {
  const std::string text = ledger_record(command, name, content);
  const std::filesystem::path path = folder_ / kFileName;
  const std::lock_guard lock(mutex_);
  const LockFile turn(path);  // NFS doesn't keep two appends apart by itself.
  turn.wait_for_turn();
  if (!append_to(path, unsaved_ + text)) fail("{}: cannot write: {}", path.string(), std::strerror(errno));
  unsaved_.clear();
  read_new_records();
}

bool Ledger::holds(const std::string& command, const std::string& name) {
  if (!is_regular_file(symlink_status(folder_ / name))) return false;
  const std::string checksum = file_checksum(folder_ / name);
  const std::lock_guard lock(mutex_);
  read_new_records();  // After the file, since another process records its version before that appears.
  const auto file = files_.find(name);
  return file != files_.end() && file->second.command == command && file->second.checksums.contains(checksum);
}

std::string Ledger::writer(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return files_.contains(name) ? files_.at(name).command : "";
}

size_t Ledger::size() {
  const std::lock_guard lock(mutex_);
  return records_;
}

std::vector<std::string> Ledger::names(const std::string& command, const std::string& prefix, size_t records) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> found;
  for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix); ++file) {
    if (file->second.command == command && file->second.last_record < records) found.push_back(file->first);
  }
  std::ranges::sort(found, {}, [&](const std::string& name) { return files_.at(name).last_record; });
  return found;
}

void Ledger::parse(std::string_view records) {
  std::istringstream all{std::string(records)};
  for (std::string record; std::getline(all, record, '\0');) {
    std::istringstream fields(record);
    std::string checksum;
    std::string command;
    std::string name;
    std::getline(fields, checksum, ' ');
    std::getline(fields, command, ' ');
    std::getline(fields, name, '\0');
    const std::filesystem::path path = name;
    const bool inside = !name.empty() && path.is_relative() && std::ranges::count(path, "..") == 0;
    if (!inside || checksum.find_first_not_of("0123456789abcdef") != checksum.npos) continue;
    History& history = files_[name];
    history.command = command;
    history.last_record = records_;
    ++records_;
    history.checksums.insert(checksum);
  }
}

void Ledger::read_new_records() {
  std::ifstream file(folder_ / kFileName, std::ios::binary);
  file.seekg(bytes_read_);
  std::string text(std::istreambuf_iterator<char>(file), {});
  // Another process may be in the middle of a record.
  const size_t last_end = text.rfind(std::string_view("\0\n", 2));
  if (last_end == text.npos) return;
  text.resize(last_end);
  parse(text);
  bytes_read_ += std::ssize(text) + 1;
}

}  // namespace milgrad
