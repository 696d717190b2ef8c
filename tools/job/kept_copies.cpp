#include "milgrad/tools/job/kept_copies.h"

#include "milgrad/kernels/error.h"

namespace milgrad {

std::string keep_copy(const std::filesystem::path& folder, const std::string& name) {
  std::string kept = ".kept/" + name;
  for (int number = 2; exists(folder / kept); ++number) kept = fmt::format(".kept/{}.{}", name, number);
  create_directories((folder / kept).parent_path());
  std::error_code no_links;
  create_hard_link(folder / name, folder / kept, no_links);  // It takes no room.
  if (no_links) copy_file(folder / name, folder / kept);
  return kept;
}

}  // namespace milgrad
