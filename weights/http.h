#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

// Requests through libcurl. They follow redirects, and fail if the connection does. A refusal is a reply like any
// other.
namespace milgrad {

inline constexpr long kHttpWholeFile = 200;
inline constexpr long kHttpPartOfFile = 206;
inline constexpr long kHttpUnauthorised = 401;
inline constexpr long kHttpForbidden = 403;
inline constexpr long kHttpNotFound = 404;
inline constexpr long kHttpBadRange = 416;

// Bytes so far, and in all (0 while unknown). Throwing from it cancels the download.
using DownloadProgress = std::function<void(int64_t done, int64_t total)>;

struct HttpRequest {
  std::string name;  // For messages.
  std::string url;
  std::string token;  // It goes to the URL's own host and port, and to no other that a redirect names.
  int64_t first_byte = 0;
};

struct HttpReply {
  long status = 0;
  // By their names in lower case. Those that start with "x-" may come from a redirect on the way.
  std::map<std::string, std::string> headers;

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// Takes the next piece of a body. Returning false ends the transfer.
using HttpReceiver = std::function<bool(const HttpReply& reply, std::string_view bytes)>;

HttpReply http_head(const HttpRequest& request);
HttpReply http_get(const HttpRequest& request, const HttpReceiver& receiver, const DownloadProgress& progress);

}  // namespace milgrad
