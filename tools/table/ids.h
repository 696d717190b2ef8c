#pragma once

#include <filesystem>
#include <string>
#include <unordered_map>
#include <vector>

namespace milgrad {

// Whether the extension is that of a format OpenSlide reads.
bool has_slide_extension(const std::filesystem::path& path);
bool has_feature_extension(const std::filesystem::path& path);

// Strips the folders and the final extension from the name of a slide or a feature file. Other text stays as it is,
// since ids hold dots and slashes.
std::string slide_id_of(const std::string& file_name);

// The same for every way to write an id that IdIndex takes as one.
std::string loose_id(const std::string& id);

// "TCGA-A6-2671" for an id that holds a barcode of that patient; otherwise empty.
std::string tcga_patient(const std::string& id);

// Finds the id that a table gives a slide: the same text, else one that differs only in case, spaces, folder or
// extension, else one that differs by a TCGA file's ".<UUID>".
class IdIndex {
 public:
  IdIndex(std::string source, std::vector<std::string> ids);

  // The places of that id in `ids`; more than one if it is repeated. Fails if different ids fit equally well.
  std::vector<size_t> find(const std::string& id) const;

 private:
  std::string source_;
  std::vector<std::string> ids_;
  std::unordered_map<std::string, std::vector<size_t>> by_key_;
  std::unordered_map<std::string, std::vector<size_t>> by_key_without_uuid_;
};

}  // namespace milgrad
