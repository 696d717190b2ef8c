#include "milgrad/tools/cohort/inputs.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/text.h"

namespace milgrad {
namespace {

namespace fs = std::filesystem;

std::optional<InputKind> kind_by_extension(std::string_view name) {
  static const std::set<std::string> slides = {".svs", ".tif",  ".tiff",    ".ndpi", ".vms", ".vmu", ".scn",
                                               ".bif", ".mrxs", ".svslide", ".avs",  ".czi", ".dcm"};
  const std::string extension = folded(name.substr(std::min(name.rfind('.'), name.size())));
  if (extension == ".h5" || extension == ".hdf5" || extension == ".pt") return InputKind::kFeatures;
  return slides.contains(extension) ? std::optional(InputKind::kSlide) : std::nullopt;
}

void list_folder(const fs::path& folder, std::optional<InputKind> only, std::vector<fs::path>& files) {
  for (auto entry = fs::recursive_directory_iterator(folder); entry != end(entry); ++entry) {
    const std::string name = entry->path().filename();
    const auto kind = kind_by_extension(name);
    if (name.starts_with('.')) {  // Hidden, like the "._" twins that macOS leaves.
      entry.disable_recursion_pending();
    } else if (kind && kind == only.value_or(*kind) && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
}

std::string id_key(const std::string& id) { return folded(slide_id_of(id)); }

std::string without_uuid(const std::string& key) {
  const size_t dot = key.rfind('.');
  const bool has_uuid =
      dot != key.npos && key.size() - dot == 37 && key.find_first_not_of("0123456789abcdef-", dot + 1) == key.npos;
  return has_uuid ? key.substr(0, dot) : key;
}

}  // namespace

std::string slide_id_of(const std::string& file_name) {
  const std::string name = file_name.substr(file_name.find_last_of("/\\") + 1);
  return kind_by_extension(name) ? name.substr(0, name.rfind('.')) : file_name;
}

std::string tcga_patient(const std::string& id) {
  const size_t start = id.find("TCGA-");
  return start != id.npos && id.size() >= start + 12 && id[start + 7] == '-' ? id.substr(start, 12) : "";
}

std::vector<InputFile> list_inputs(const std::vector<fs::path>& files_or_folders, std::optional<InputKind> only) {
  std::vector<fs::path> files;
  for (const fs::path& path : files_or_folders) {
    try {
      if (!fs::exists(path)) fail<UsageError>("{}: no such file or folder", path.string());
      const size_t before = files.size();
      fs::is_directory(path) ? list_folder(path, only, files) : files.push_back(path);
      const char* wanted = !only ? "slides or feature files" : only == InputKind::kSlide ? "slides" : "feature files";
      require(files.size() > before, "{}: there are no {} in this folder", path.string(), wanted);
    } catch (const fs::filesystem_error& error) {
      fail("{}: cannot list it: {}", path.string(), error.code().message());
    }
  }
  std::vector<InputFile> inputs;
  for (const fs::path& file : files) {
    const std::string id = slide_id_of(file.filename());
    require(id.find_first_not_of('.') != id.npos, "{}: its name gives no slide id; rename it", file.string());
    inputs.push_back({id, file, kind_by_extension(file.native()).value_or(only.value_or(InputKind::kSlide))});
  }
  std::ranges::sort(inputs, {}, [](const InputFile& input) { return std::tie(input.id, input.path); });
  const auto repeats = std::ranges::unique(inputs, [](const InputFile& a, const InputFile& b) {
    std::error_code unreadable;
    if (a.id != b.id) return false;
    require(fs::equivalent(a.path, b.path, unreadable),
            "{} and {} have the same id; rename one, or give only one folder", a.path.string(), b.path.string());
    return true;
  });
  inputs.erase(repeats.begin(), repeats.end());
  return inputs;
}

IdIndex::IdIndex(std::string source, std::vector<std::string> ids) : source_(std::move(source)), ids_(std::move(ids)) {
  for (size_t i = 0; i < ids_.size(); ++i) {
    const std::string key = id_key(ids_[i]);
    if (!key.empty()) by_key_[key].push_back(i);
    if (without_uuid(key) != key) by_key_without_uuid_[without_uuid(key)].push_back(i);
  }
}

std::vector<size_t> IdIndex::find(const std::string& id) const {
  const std::string key = id_key(id);
  // Two different UUIDs never match.
  for (const auto& [index, wanted] :
       {std::pair(&by_key_, key), {&by_key_, without_uuid(key)}, {&by_key_without_uuid_, key}}) {
    const auto found = index->find(wanted);
    if (found == index->end()) continue;
    std::vector<size_t> exact = found->second;
    std::erase_if(exact, [&](size_t i) { return ids_[i] != id; });
    if (!exact.empty()) return exact;
    const std::string& first = ids_[found->second[0]];
    for (const size_t i : found->second) {
      require(id_key(ids_[i]) == id_key(first), "{}: {} could be {} or {}", source_, id, first, ids_[i]);
    }
    return found->second;
  }
  return {};
}

}  // namespace milgrad
