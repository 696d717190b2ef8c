#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace milgrad {

enum class InputKind { kSlide, kFeatures };

struct InputFile {
  std::string id;  // Unique among the inputs, and safe as one part of an output path.
  std::filesystem::path path;
  InputKind kind = InputKind::kSlide;
};

// The files named, and the slides and feature files in the folders named, at any depth, sorted by id. `only` keeps one
// kind from the folders. Fails if there are none, or if two files have one id.
std::vector<InputFile> list_inputs(const std::vector<std::filesystem::path>& files_or_folders,
                                   std::optional<InputKind> only = std::nullopt);

// Strips the folders and the final extension from the name of a slide or a feature file. Other text stays as it is,
// since ids hold dots and slashes.
std::string slide_id_of(const std::string& file_name);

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
