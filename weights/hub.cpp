#include "milgrad/weights/hub.h"

#include <curl/curl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <fstream>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/safetensors.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {
namespace {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Such a path needs no escaping in a URL, and stays inside the cache.
bool is_plain_path(const std::string& path) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("-_./").find(c) < 4; };
  const std::string framed = "/" + path + "/";
  return std::ranges::all_of(path, plain) && framed.find("/.") == framed.npos && framed.find("//") == framed.npos;
}

struct Transfer {
  std::ofstream out;
  const DownloadProgress& progress;
  std::exception_ptr cancelled;
  int write_error = 0;

  static size_t write(char* bytes, size_t, size_t count, Transfer* self) {
    if (self->out.write(bytes, static_cast<std::streamsize>(count))) return count;
    self->write_error = errno;
    return 0;
  }

  // Exceptions must not cross libcurl.
  static int report(Transfer* self, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
    try {
      if (self->progress && done > 0) self->progress(done, total);
    } catch (...) {
      self->cancelled = std::current_exception();
    }
    return self->cancelled ? 1 : 0;
  }
};

void download(const std::string& url, const std::string& name, const std::filesystem::path& to,
              const DownloadProgress& progress) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  require(curl != nullptr, "{}: cannot start a download", name);
  Transfer transfer{std::ofstream(to, std::ios::binary), progress};
  if (!transfer.out) fail("{}: cannot write in {}: {}", name, to.parent_path().string(), std::strerror(errno));
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, "milgrad");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 15L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 60L);
  set(CURLOPT_WRITEFUNCTION, &Transfer::write);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::report);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  std::string token = environment_variable("HF_TOKEN");
  std::erase_if(token, [](unsigned char c) { return std::isspace(c) != 0; });
  if (!token.empty()) {  // libcurl withholds credentials when a redirect leads to another host or port.
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.cancelled) std::rethrow_exception(transfer.cancelled);
  if (!transfer.out.flush()) {
    fail("{}: cannot write in {}: {}", name, to.parent_path().string(),
         std::strerror(transfer.write_error != 0 ? transfer.write_error : errno));
  }
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  require(status != 401 && status != 403,
          "{}: access refused (HTTP {}). Check the name; for a gated or private model, accept its terms on the hub and "
          "set HF_TOKEN",
          name, status);
  require(status != 404, "{}: the hub has no such model or file (HTTP 404)", name);
  require(status < 300, "{}: the hub answered HTTP {}; try again later", name, status);
  require(result != CURLE_PARTIAL_FILE, "{}: the download was cut short; try again", name);
  require(result == CURLE_OK, "{}: cannot download: {}. Without a network, give the path of a weights file", name,
          curl_easy_strerror(result));
}

}  // namespace

std::filesystem::path cache_folder() {
  if (const std::string cache = environment_variable("XDG_CACHE_HOME"); !cache.empty()) return cache + "/milgrad";
  require(!environment_variable("HOME").empty(), "there is no place for the cache: set HOME or XDG_CACHE_HOME");
  return environment_variable("HOME") + "/.cache/milgrad";
}

bool is_hub_name(const std::string& name) { return is_plain_path(name) && std::ranges::count(name, '/') == 1; }

std::filesystem::path fetch_from_hub(const std::string& repository, const std::string& file,
                                     const DownloadProgress& progress) {
  if (!is_hub_name(repository)) fail<UsageError>("'{}' is not a hub name such as timm/resnet50.tv_in1k", repository);
  if (!is_plain_path(file)) fail<UsageError>("'{}' is not the name of a file in a hub repository", file);
  std::filesystem::path cached = cache_folder() / "hub" / repository / file;
  if (std::filesystem::exists(cached)) return cached;
  const std::string name = repository + "/" + file;
  require(environment_variable("HF_HUB_OFFLINE") != "1", "{}: not in the cache, and HF_HUB_OFFLINE is set", name);
  std::string endpoint = environment_variable("HF_ENDPOINT");
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  if (endpoint.ends_with('/')) endpoint.pop_back();
  write_whole(cached, [&](const std::filesystem::path& partial) {
    if (exists(cached)) {  // Another process fetched it while this one waited.
      copy_file(cached, partial, std::filesystem::copy_options::overwrite_existing);
      return;
    }
    download(fmt::format("{}/{}/resolve/main/{}", endpoint, repository, file), name, partial, progress);
    try {
      if (file.ends_with(".safetensors")) read_safetensors(partial);
    } catch (const Error&) {  // A proxy's page, or a cut that the server didn't announce, must not enter the cache.
      fail("{}: the download is cut short or is not a safetensors file; try again", name);
    }
  });
  return cached;
}

}  // namespace milgrad
