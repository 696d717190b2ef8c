#pragma once

#include <filesystem>
#include <string>

#include "milgrad/weights/http.h"

// Downloads that can be continued.
namespace milgrad {

// A text that changes whenever the file's bytes do. Empty if the reply gives none.
std::string file_version(const HttpReply& reply);

// Returns kHttpWholeFile once `to` is complete, or the status with which the server refused. If the transfer breaks,
// it fails and keeps what arrived. A later call for the same `version` asks only for the rest; any other starts again.
long download(const HttpRequest& request, const std::string& version, const std::filesystem::path& to,
              const DownloadProgress& progress);

// Removes what download() left at `to`.
void discard_download(const std::filesystem::path& to);

}  // namespace milgrad
