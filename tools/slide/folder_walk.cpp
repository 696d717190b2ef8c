#include "milgrad/tools/slide/folder_walk.h"

#include <algorithm>
#include <string>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

namespace fs = std::filesystem;

// macOS leaves a twin of every file, under "._" or in "__MACOSX".
bool is_hidden(const std::string& name) { return name.starts_with('.') || name == "__MACOSX"; }

// Our pictures lie one folder down from an output folder, which its other files give away.
bool is_our_picture(const fs::path& file) {
  const fs::path name = file.filename();
  const fs::path output = file.parent_path() / "..";
  if (name == "heatmap.tiff" || name == "heatmap.png" || name == "preview.jpg" || name == "top_tiles.png") {
    return exists(output / "settings.json");
  }
  if (file.parent_path().filename() != "tissue" || name.extension() != ".jpg") return false;
  return exists(output / "tissue.html") || exists(output / name.stem().concat(".h5"));
}

void collect_files(const fs::path& folder, std::vector<fs::path> ancestors, std::vector<fs::path>& files) {
  const fs::path real = canonical(folder);
  if (std::ranges::count(ancestors, real) > 0) return;  // A link back to a folder that is being listed.
  ancestors.push_back(real);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (is_hidden(path.filename())) continue;
    if (entry.is_directory()) {
      collect_files(path, ancestors, files);
    } else if (!path.has_extension() && !entry.exists()) {
      fail("{}: this link leads nowhere, so a folder of inputs may be missing; mend or remove it", path.string());
    } else if (!is_our_picture(path)) {
      files.push_back(path);
    }
  }
}

}  // namespace

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    collect_files(folder, {}, files);
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot list it: {}", error.path1().string(), error.code().message());
  }
  return files;
}

}  // namespace milgrad
