#include "milgrad/tools/job/shard.h"

#include <algorithm>
#include <sstream>

#include "milgrad/engine/distributed/launcher.h"
#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr int kMostShards = 100'000;
constexpr int kMostTablePartBytes = 1 << 30;

Shard parse_shard(const std::string& text) {
  Shard shard;
  char slash = 0;
  std::istringstream words(text);
  words >> shard.index >> slash >> shard.count;
  const bool well_formed = !words.fail() && slash == '/' && (words >> std::ws).eof();
  if (!well_formed || shard.index < 0 || shard.index >= shard.count || shard.count > kMostShards) {
    fail<UsageError>("--shard must be I/N, with I from 0 to N - 1 and N at most {}, or slurm, not '{}'", kMostShards,
                     text);
  }
  return shard;
}

Shard slurm_array_shard() {
  const auto number = [](const char* name) { return environment_number({name}); };
  const auto id = number("SLURM_ARRAY_TASK_ID"), count = number("SLURM_ARRAY_TASK_COUNT");
  if (!id || !count) fail<UsageError>("--shard slurm is for the tasks of a Slurm array, and this process is not one");
  if (*count <= 1) return {};
  const int first = number("SLURM_ARRAY_TASK_MIN").value_or(0), step = number("SLURM_ARRAY_TASK_STEP").value_or(1);
  const int last = number("SLURM_ARRAY_TASK_MAX").value_or(first + (*count - 1) * step);
  if (step < 1 || last != first + (*count - 1) * step || *id < first || *id > last || (*id - first) % step != 0) {
    fail<UsageError>("this Slurm array has gaps, so it doesn't say how to split the cohort; give --shard I/N");
  }
  return {(*id - first) / step, *count};
}

// The shard count is among the settings, since shards of different counts overlap.
Settings with_shards(Settings settings, const Shard& shard, Earlier earlier) {
  if (shard.count > 1 && earlier == Earlier::kOverwrite) {
    fail<UsageError>(
        "--overwrite can't be used with shards, since a late or requeued task would discard finished work; delete the "
        "folder, or choose another --out");
  }
  settings["--shard"] = std::to_string(shard.count);
  return settings;
}

// By listing, which NFS answers afresh. It may remember for a while that a name was absent.
std::set<std::filesystem::path> parts_of_table(const std::filesystem::path& folder, const std::string& name) {
  std::set<std::filesystem::path> parts;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().stem() == name) parts.insert(entry.path());
  }
  return parts;
}

}  // namespace

Shard Shard::choose(const std::string& text) {
  if (text.empty()) return {};
  return text == "slurm" ? slurm_array_shard() : parse_shard(text);
}

std::set<std::string> Shard::take(const std::map<std::string, uintmax_t>& sizes) const {
  std::vector<std::pair<std::string, uintmax_t>> jobs(sizes.begin(), sizes.end());
  std::ranges::stable_sort(jobs, std::greater(), [](const auto& job) { return job.second; });
  std::set<std::pair<uintmax_t, int>> loads;
  for (int shard = 0; shard < count; ++shard) loads.emplace(0, shard);
  std::set<std::string> own;
  for (const auto& [name, size] : jobs) {
    const auto [load, shard] = loads.extract(loads.begin()).value();
    loads.emplace(load + std::max<uintmax_t>(size, 1), shard);
    if (shard == index) own.insert(name);
  }
  return own;
}

uintmax_t stored_size(const std::filesystem::path& path) {
  std::error_code unreadable;
  uintmax_t total = 0;
  const auto add = [&](const std::filesystem::path& file) {
    const uintmax_t size = file_size(file, unreadable);
    if (!unreadable) total += size;
  };
  add(path);
  if (path.extension() != ".mrxs") return total;
  // That file is a thumbnail. The pixels are in the folder of its name.
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path() / path.stem(), unreadable))
    add(entry.path());
  return total;
}

SharedFolder::SharedFolder(const std::filesystem::path& folder, std::string command, Shard shard,
                           const Settings& settings, Earlier earlier, const Monitor& monitor)
    : OutputFolder(folder, std::move(command), with_shards(settings, shard, earlier),
                   shard.count > 1 ? std::vector{shard.index} : std::vector<int>()),
      shard_(shard),
      settings_(with_shards(settings, shard, earlier)),
      monitor_(monitor) {}

std::set<std::string> SharedFolder::take(const std::map<std::string, uintmax_t>& sizes) {
  std::set<std::string> own = shard_.take(sizes);
  if (shard_.count == 1) return own;
  std::string plan = settings_to_json(settings_);
  for (const auto& [name, size] : sizes) plan += fmt::format("{} {}\n", size, name);
  parts_ = ".shards/" + digest(plan) + "/";
  remove(part("ended"));
  monitor_.note(fmt::format("shard {}/{}: takes {} of {}", shard_.index, shard_.count, own.size(), sizes.size()));
  return own;
}

void SharedFolder::keep_own(std::vector<InputFile>& inputs) {
  if (shard_.count == 1) return;
  std::map<std::string, uintmax_t> sizes;
  for (const InputFile& input : inputs) sizes[input.id] = stored_size(input.path);
  std::erase_if(inputs, [own = take(sizes)](const InputFile& input) { return !own.contains(input.id); });
}

int SharedFolder::write_table(const std::string& name, const std::string& header, const RowsById& rows,
                              Written when) const {
  const auto write = [&](const RowsById& all) {
    std::string table = header;
    for (const auto& [id, row] : all) table += row;
    if (!all.empty()) write_whole(file(name), table);
  };
  if (shard_.count == 1) {
    write(rows);
    remove_all(".shards/");
    return 0;
  }
  std::string own;
  for (const auto& [id, row] : rows) own += fmt::format("{}{}{}{}", id, '\0', row, '\0');
  write_whole(file(part(name)), own);
  // A slow task may replace a fuller table with its own. So each looks again after writing, and needs no lock.
  std::optional<RowsById> written;
  while (true) {
    const std::set<std::filesystem::path> parts = parts_of_table(path() / parts_, name);
    const int missing = shard_.count - std::ssize(parts);
    if (missing > 0 && when == Written::kWhenAllHaveEnded) return missing;
    RowsById all;
    for (const std::filesystem::path& shards_part : parts) {
      std::istringstream fields(read_whole(shards_part, kMostTablePartBytes));
      for (std::string id; std::getline(fields, id, '\0');) std::getline(fields, all[id], '\0');
    }
    if (all == written) return missing;
    write(all);
    written = std::move(all);
  }
}

bool SharedFolder::end() const {
  if (shard_.count == 1) return true;
  write_whole(file(part("ended")), "");
  return std::ssize(parts_of_table(path() / parts_, "ended")) == shard_.count;
}

}  // namespace milgrad
