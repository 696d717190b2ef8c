#include "milgrad/tools/features/feature_folder.h"

#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/kept_copies.h"
#include "milgrad/tools/table/ids.h"

namespace milgrad {
namespace {

constexpr const char* kOverwritingMark = ".overwriting.json";

// With the bytes of the slide's own name, which its id may not have.
std::string feature_file_name(const InputFile& slide) { return slide_id_of(slide.path.filename()) + ".h5"; }

// The headers of a folder's feature files that can be read, by path. It stops at `most`.
std::map<std::filesystem::path, FeatureHeader> readable_headers(const std::filesystem::path& folder,
                                                                size_t most = SIZE_MAX) {
  std::map<std::filesystem::path, FeatureHeader> headers;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    if (!name.ends_with(".h5") || name.starts_with('.')) continue;
    try {
      headers.emplace(entry.path(), read_feature_header(entry.path()));
    } catch (const Error&) {
      continue;  // A damaged file concerns its own slide alone.
    }
    if (headers.size() == most) break;
  }
  return headers;
}

bool is_sound(const std::filesystem::path& path) {
  try {
    verify_features(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// A file that was cut short keeps HDF5's signature, or a part of it. A failing disk leaves zeros.
bool was_hdf5(const std::filesystem::path& path) {
  const std::string signature = "\x89HDF\r\n\x1a\n";
  const std::string start = file_start(path).substr(0, signature.size());
  return signature.starts_with(start) || start.find_first_not_of('\0') == start.npos;
}

}  // namespace

FeatureFolder::FeatureFolder(const OutputFolder& folder, Settings settings, Earlier earlier)
    : folder_(folder), settings_(std::move(settings)), earlier_(earlier) {
  settings_.try_emplace("--input-size");  // Leaving it out is a setting too.
  marked_ = folder.has(kOverwritingMark) && read_settings(folder.path() / kOverwritingMark) == settings_;
}

void FeatureFolder::check(const std::vector<InputFile>& slides) const {
  std::set<std::string> replaceable;
  for (const InputFile& slide : slides) {
    const std::string name = feature_file_name(slide);
    if (!is_ours(slide)) folder_.reserve({name});
    if (earlier_ == Earlier::kOverwrite || marked_) replaceable.insert(name);
  }
  for (const auto& [path, header] : readable_headers(folder_.path())) {
    if (replaceable.contains(path.filename())) continue;
    if (!header.ours)
      fail<UsageError>("{}: is another tool's, and would be mixed with these features; choose another --out",
                       path.string());
    const std::string differences = settings_differences(settings_of(header, path), settings_);
    if (differences.empty()) continue;
    fail<UsageError>("{}: was made with {}; choose another --out, or redo all of the folder's slides with --overwrite",
                     path.string(), differences);
  }
}

std::optional<int64_t> FeatureFolder::kept_tiles(const InputFile& slide,
                                                 const std::function<Settings()>& own_settings) const {
  const std::filesystem::path path = folder_.path() / feature_file_name(slide);
  if (earlier_ == Earlier::kOverwrite || !exists(path) || !is_sound(path)) return std::nullopt;
  Settings wanted = own_settings();
  wanted.insert(settings_.begin(), settings_.end());
  const FeatureHeader header = read_feature_header(path);
  const std::string differences = settings_differences(settings_of(header, path), wanted);
  if (differences.empty()) return header.tiles;
  require(marked_, "{}: was made with {}; delete it, or add --overwrite", path.string(), differences);
  return std::nullopt;
}

Destination FeatureFolder::replace(const InputFile& slide, const Monitor& monitor) {
  const std::string name = feature_file_name(slide);
  if (!is_ours(slide)) return folder_.file(name);
  const bool changed = folder_.wrote(name) ? !folder_.has(name) : !is_sound(folder_.path() / name);
  if (changed) {
    monitor.note(fmt::format("{}: was damaged or edited, so it is made again; the earlier file is kept as {}",
                             (folder_.path() / name).string(), keep_copy(folder_.path(), name)));
  }
  folder_.adopt(name);
  if (earlier_ == Earlier::kOverwrite && !marked_) {
    marked_ = true;
    write_whole(folder_.file(kOverwritingMark), settings_to_json(settings_));
  }
  return folder_.file(name);
}

void FeatureFolder::finish() const { folder_.remove(kOverwritingMark); }

// A feature file says who wrote it. One that is too damaged for that is ours if we worked on its slide here.
bool FeatureFolder::is_ours(const InputFile& slide) const {
  const std::string name = feature_file_name(slide);
  const std::filesystem::path path = folder_.path() / name;
  if (!is_regular_file(path)) return false;
  if (const std::optional<bool> says = is_our_feature_file(path)) return *says;
  return (folder_.wrote(name) || folder_.wrote("tissue/" + slide.id + ".jpg")) && was_hdf5(path);
}

RecordedEncoder encoder_of_folder(const std::filesystem::path& folder) {
  const auto headers = readable_headers(folder, 1);
  if (headers.empty()) return {};
  const FeatureIdentity& identity = headers.begin()->second.identity;
  return {identity.encoder, identity.weights_hash};
}

Settings settings_of(const FeatureHeader& header, const std::filesystem::path& path) {
  return header.settings.empty() ? Settings() : settings_from_json(header.settings, path);
}

bool awaits_replacement(const FeatureHeader& header, const std::filesystem::path& path) {
  const std::filesystem::path mark = path.parent_path() / kOverwritingMark;
  return header.ours && exists(mark) && !settings_differences(settings_of(header, path), read_settings(mark)).empty();
}

}  // namespace milgrad
