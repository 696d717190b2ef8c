#include "milgrad/tools/job/inputs.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/folder_walk.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

namespace fs = std::filesystem;

std::optional<InputKind> kind_by_extension(const fs::path& path) {
  if (has_feature_extension(path)) return InputKind::kFeatures;
  return has_slide_extension(path) ? std::optional(InputKind::kSlide) : std::nullopt;
}

// CLAM saves every bag twice, and only the .h5 has the coordinates.
bool repeats_an_h5_file(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return folder.filename() == "pt_files" && is_directory(folder.parent_path() / "h5_files");
}

std::vector<fs::path> inputs_in_folder(const fs::path& folder, std::optional<InputKind> only) {
  std::vector<fs::path> files = files_under(folder);
  std::set<std::string> slides;
  for (const fs::path& file : files) {
    if (!only && has_slide_extension(file)) slides.insert(slide_id_of(file.filename()));
  }
  std::erase_if(files, [&](const fs::path& file) {
    const std::optional<InputKind> kind = kind_by_extension(file);
    if (!kind || kind != only.value_or(*kind)) return true;
    if (kind == InputKind::kSlide) return false;
    // What `extract` made of a slide in this folder is not a second input.
    const bool extracted = slides.contains(slide_id_of(file.filename())) && exists(file.parent_path() / "tissue");
    return extracted || (repeats_an_h5_file(file) && !equivalent(file.parent_path(), folder));
  });
  const char* wanted = "slides or feature files";
  if (only) wanted = only == InputKind::kSlide ? "slides" : "feature files";
  require(!files.empty(), "{}: there are no {} in this folder", folder.string(), wanted);
  return files;
}

}  // namespace

std::vector<InputFile> list_inputs(const std::vector<fs::path>& files_or_folders, std::optional<InputKind> only) {
  std::vector<fs::path> files;
  for (const fs::path& path : files_or_folders) {
    try {
      if (!fs::exists(path)) fail<UsageError>("{}: no such file or folder", path.string());
      if (fs::is_directory(path)) {
        std::ranges::move(inputs_in_folder(path, only), std::back_inserter(files));
      } else {
        files.push_back(path);
      }
    } catch (const fs::filesystem_error& error) {
      fail("{}: cannot list it: {}", path.string(), error.code().message());
    }
  }
  std::vector<InputFile> inputs;
  for (const fs::path& file : files) {
    const std::string id = as_utf8(slide_id_of(file.filename()));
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
