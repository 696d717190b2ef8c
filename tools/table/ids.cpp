#include "milgrad/tools/table/ids.h"

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

std::string extension_key(std::string_view name) { return folded(name.substr(std::min(name.rfind('.'), name.size()))); }

std::string id_key(const std::string& id) { return folded(slide_id_of(id)); }

std::string without_uuid(const std::string& key) {
  constexpr size_t kUuidLength = 36;
  const size_t dot = key.rfind('.');
  if (dot == key.npos) return key;
  const std::string ending = key.substr(dot + 1);
  const bool has_uuid = ending.size() == kUuidLength && ending.find_first_not_of("0123456789abcdef-") == ending.npos;
  return has_uuid ? key.substr(0, dot) : key;
}

}  // namespace

bool has_slide_extension(const std::filesystem::path& path) {
  static const std::set<std::string> known = {".svs", ".tif",  ".tiff",    ".ndpi", ".vms", ".vmu", ".scn",
                                              ".bif", ".mrxs", ".svslide", ".avs",  ".czi", ".dcm"};
  return known.contains(extension_key(path.native()));
}

bool has_feature_extension(const std::filesystem::path& path) {
  const std::string extension = extension_key(path.native());
  return extension == ".h5" || extension == ".hdf5" || extension == ".pt";
}

std::string slide_id_of(const std::string& file_name) {
  const std::string name = file_name.substr(file_name.find_last_of("/\\") + 1);
  return has_slide_extension(name) || has_feature_extension(name) ? name.substr(0, name.rfind('.')) : file_name;
}

std::string loose_id(const std::string& id) { return without_uuid(id_key(id)); }

std::string tcga_patient(const std::string& id) {
  constexpr std::string_view kExample = "TCGA-G4-6309";
  constexpr size_t kLastDash = kExample.rfind('-');
  const size_t start = id.find("TCGA-");
  if (start == id.npos) return "";
  std::string patient = id.substr(start, kExample.size());
  if (patient.size() < kExample.size() || patient[kLastDash] != '-') return "";
  return patient;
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
