#include "milgrad/tools/cohort/inputs.h"

#include <algorithm>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

namespace fs = std::filesystem;

std::optional<InputKind> kind_by_extension(const fs::path& path) {
  if (has_feature_extension(path)) return InputKind::kFeatures;
  return has_slide_extension(path) ? std::optional(InputKind::kSlide) : std::nullopt;
}

void list_folder(const fs::path& folder, std::optional<InputKind> only, std::vector<fs::path>& files) {
  for (auto entry = fs::recursive_directory_iterator(folder); entry != end(entry); ++entry) {
    const std::string name = entry->path().filename();
    const auto kind = kind_by_extension(name);
    // CLAM saves every bag twice, and only the .h5 has the coordinates.
    const bool repeats = name == "pt_files" && is_directory(entry->path().parent_path() / "h5_files");
    if (name.starts_with('.') || repeats) {  // Hidden, like the "._" twins that macOS leaves.
      entry.disable_recursion_pending();
    } else if (kind && kind == only.value_or(*kind) && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
}

}  // namespace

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
    inputs.push_back({id, file, kind_by_extension(file).value_or(only.value_or(InputKind::kSlide))});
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

}  // namespace milgrad
