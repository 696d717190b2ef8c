#include "milgrad/weights/files/zip_file.h"

#include <zip.h>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

ZipReader::ZipReader(const std::filesystem::path& path) : source_(path.string()) {
  zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  require(archive != nullptr, "{}: the file is cut short or damaged: its zip directory cannot be read", source_);
  archive_.reset(archive, zip_discard);
}

std::string ZipReader::first_name() const {
  const char* name = zip_get_name(archive_.get(), 0, 0);
  return name != nullptr ? name : "";
}

bool ZipReader::has(const std::string& name) const { return zip_name_locate(archive_.get(), name.c_str(), 0) >= 0; }

std::string ZipReader::read(const std::string& name, uint64_t max_bytes) const {
  zip_stat_t entry;
  require(zip_stat(archive_.get(), name.c_str(), 0, &entry) == 0, "{}: damaged: it has no part '{}'", source_, name);
  require(entry.size <= max_bytes, "{}: '{}' unpacks to {} bytes, over the limit of {}", source_, name, entry.size,
          max_bytes);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), entry.index, 0),
                                                               zip_fclose);
  if (!file) fail("{}: cannot read '{}': {}", source_, name, zip_strerror(archive_.get()));
  std::string bytes(entry.size, '\0');
  char beyond = 0;  // libzip compares the checksum only on reading past the end.
  const bool whole =
      zip_fread(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes) && zip_fread(file.get(), &beyond, 1) == 0;
  require(whole, "{}: damaged: '{}' fails its checksum", source_, name);
  return bytes;
}

bool starts_as_zip(std::string_view bytes) { return bytes.starts_with("PK\x03\x04"); }

void write_zip(const Destination& destination, const std::vector<std::pair<std::string, std::string_view>>& entries) {
  // Made in memory, since on disk libzip uses a temporary file of its own, which a kill would leave behind.
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                                                   zip_discard);
  const auto check = [&](bool done) { require(done, "{}: cannot write: out of memory", destination.path.string()); };
  check(archive != nullptr);
  zip_source_keep(memory.get());                  // The archive has taken the first reference.
  constexpr uint16_t kFirstDosDate = 1 << 5 | 1;  // Month 1 and day 1 of 1980.
  for (const auto& [name, bytes] : entries) {
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const int64_t index = source != nullptr ? zip_file_add(archive.get(), name.c_str(), source, 0) : -1;
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive.get(), index, 0, kFirstDosDate, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // Closing has freed it.
  zip_stat_t made;
  check(zip_source_stat(memory.get(), &made) == 0 && zip_source_open(memory.get()) == 0);
  std::string content(made.size, '\0');
  check(zip_source_read(memory.get(), content.data(), content.size()) == std::ssize(content));
  write_whole(destination, content);
}

}  // namespace milgrad
