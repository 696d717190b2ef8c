#include "milgrad/weights/download.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

namespace fs = std::filesystem;

namespace {

// Beside an unfinished download, this file says which version its bytes belong to.
fs::path version_file(const fs::path& to) { return to.string() + ".etag"; }

int64_t bytes_kept_of(const std::string& version, const fs::path& to) {
  std::string kept_version;
  std::getline(std::ifstream(version_file(to)), kept_version);
  if (version.empty() || version != kept_version || !exists(to)) return 0;
  return static_cast<int64_t>(file_size(to));
}

// One request for the file, or for the rest of it.
class Attempt {
 public:
  Attempt(HttpRequest request, std::string version, fs::path to)
      : request_(std::move(request)), version_(std::move(version)), to_(std::move(to)) {
    request_.first_byte = bytes_kept_of(version_, to_);
  }

  long run(const DownloadProgress& progress) {
    const auto receive = [&](const HttpReply& reply, std::string_view bytes) { return write(reply, bytes); };
    const auto report = [&](int64_t done, int64_t total) {
      if (progress) progress(bytes_before_ + done, total > 0 ? bytes_before_ + total : 0);
    };
    const HttpReply reply = http_get(request_, receive, report);
    if (!write(reply, "")) return reply.status;  // This also creates the file for a reply without a body.
    out_.close();
    require_written();
    return kHttpWholeFile;
  }

 private:
  // The file may have changed since its version was asked for, so a reply that names a version has the last word.
  std::string version_sent(const HttpReply& reply) const {
    const std::string named = file_version(reply);
    return named.empty() ? version_ : named;
  }

  bool is_the_rest(const HttpReply& reply) const {
    return reply.status == kHttpPartOfFile && request_.first_byte > 0 && version_sent(reply) == version_ &&
           reply.header("content-range").starts_with(fmt::format("bytes {}-", request_.first_byte));
  }

  // Leaves the output closed if the reply is neither the whole file nor the rest of it.
  void open_output(const HttpReply& reply) {
    if (is_the_rest(reply)) {
      bytes_before_ = request_.first_byte;
      out_.open(to_, std::ios::binary | std::ios::app);
    } else if (reply.status == kHttpWholeFile) {
      discard_download(to_);  // First, so that old bytes never stand beside a new version's name.
      write_whole(version_file(to_), version_sent(reply));
      out_.open(to_, std::ios::binary);
    }
    require_written();
  }

  bool write(const HttpReply& reply, std::string_view bytes) {
    if (!out_.is_open()) open_output(reply);
    if (!out_.is_open()) return false;
    out_ << bytes;
    require_written();
    return true;
  }

  void require_written() const {
    if (!out_) fail("{}: cannot write in {}: {}", request_.name, to_.parent_path().string(), std::strerror(errno));
  }

  HttpRequest request_;
  std::string version_;
  fs::path to_;
  int64_t bytes_before_ = 0;
  std::ofstream out_;
};

}  // namespace

std::string file_version(const HttpReply& reply) {
  // The hub's redirect gives a large file's hash, which is the same whichever server then sends the file.
  std::string tag = reply.header("x-linked-etag");
  const bool describes_the_file = reply.status == kHttpWholeFile || reply.status == kHttpPartOfFile;
  if (tag.empty() && describes_the_file) tag = reply.header("etag");
  return tag.starts_with("W/") ? "" : tag;  // A weak tag doesn't promise equal bytes.
}

long download(const HttpRequest& request, const std::string& version, const fs::path& to,
              const DownloadProgress& progress) {
  const long status = Attempt(request, version, to).run(progress);
  const bool rest_does_not_fit = status == kHttpPartOfFile || status == kHttpBadRange;
  if (!rest_does_not_fit) return status;
  discard_download(to);
  return Attempt(request, version, to).run(progress);
}

void discard_download(const fs::path& to) {
  fs::remove(version_file(to));
  fs::remove(to);
}

}  // namespace milgrad
