#include "milgrad/weights/http.h"

#include <curl/curl.h>

#include <exception>
#include <filesystem>
#include <memory>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/hub_name.h"
#include "milgrad/weights/hub_settings.h"

namespace milgrad {
namespace {

constexpr long kMostRedirects = 10;
constexpr long kConnectSeconds = 15;
constexpr long kSilentSeconds = 60;

// libcurl reads none of these variables itself. Python's requests and the curl program rank them in this order.
const char* certificate_variable() {
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (!environment_text(name).empty()) return name;
  }
  return nullptr;
}

// One request, with its redirects.
class Transfer {
 public:
  explicit Transfer(const HttpRequest& request) : request_(request) {
    require(curl_ != nullptr, "{}: cannot start a download", request.name);
    set_connection();
    set_certificates();
    set(CURLOPT_HEADERFUNCTION, &Transfer::on_header);
    set(CURLOPT_HEADERDATA, this);
  }

  HttpReply head() {
    set(CURLOPT_NOBODY, 1L);
    return perform();
  }

  HttpReply get(const HttpReceiver& receiver, const DownloadProgress& progress) {
    receiver_ = receiver;
    progress_ = progress;
    if (request_.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request_.first_byte).c_str());
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    return perform();
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void set_connection() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_USERAGENT, "milgrad");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMostRedirects);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
    if (request_.token.empty()) return;
    // libcurl withholds credentials when a redirect leads to another host, port or scheme.
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request_.token.c_str());
  }

  void set_certificates() {
    trust(environment_text("SSL_CERT_DIR"), CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH);
    const char* variable = certificate_variable();
    if (variable == nullptr) return;
    const std::string path = environment_text(variable);
    std::error_code unreadable;
    if (std::filesystem::is_directory(path, unreadable)) {
      trust(path, CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH);
    } else {
      trust(path, CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO);
    }
  }

  void trust(const std::string& path, CURLoption for_server, CURLoption for_proxy) {
    if (path.empty()) return;
    set(for_server, path.c_str());
    set(for_proxy, path.c_str());
  }

  HttpReply perform() {
    const CURLcode result = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    // A write error only means that the receiver wanted no more.
    const bool answered = result == CURLE_OK || result == CURLE_HTTP_RETURNED_ERROR || result == CURLE_WRITE_ERROR;
    if (!answered) fail_with(result);
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &reply_.status);
    return reply_;
  }

  [[noreturn]] void fail_with(CURLcode result) const {
    const std::string& name = request_.name;
    const char* variable = certificate_variable();
    require(!receiving_ && result != CURLE_PARTIAL_FILE, "{}: the download was cut short; run the command again", name);
    if (result == CURLE_SSL_CACERT_BADFILE && variable != nullptr) {
      fail("{}: cannot read certificates from {}, which {} names", name, environment_text(variable), variable);
    }
    require(result != CURLE_PEER_FAILED_VERIFICATION,
            "{}: the server's certificate is not trusted. Behind a proxy, set {} to a file that holds the proxy's "
            "certificate",
            name, variable != nullptr ? variable : "SSL_CERT_FILE");
    fail("{}: cannot download: {}. Without a network, give the path of a weights file", name,
         curl_easy_strerror(result));
  }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      std::erase_if(reply_.headers, [](const auto& header) { return !header.first.starts_with("x-"); });
      return;
    }
    std::istringstream fields{std::string(line)};
    std::string name;
    std::string value;
    std::getline(fields, name, ':');
    std::getline(fields >> std::ws, value, '\r');
    reply_.headers[ascii_lower_case(name)] = value;
  }

  void take_body(std::string_view bytes) {
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &reply_.status);
    receiving_ = receiver_(reply_, bytes);
  }

  void report(int64_t done, int64_t total) const {
    if (progress_ && receiving_) progress_(done, total);
  }

  // Exceptions must not cross libcurl, so perform() throws them again.
  bool succeeds(const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    return !thrown_;
  }

  static size_t on_header(char* bytes, size_t, size_t count, Transfer* self) {
    return self->succeeds([&] { self->take_header({bytes, count}); }) ? count : 0;
  }

  static size_t on_body(char* bytes, size_t, size_t count, Transfer* self) {
    const bool taken = self->succeeds([&] { self->take_body({bytes, count}); });
    return taken && self->receiving_ ? count : 0;
  }

  static int on_progress(Transfer* self, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
    return self->succeeds([&] { self->report(done, total); }) ? 0 : 1;
  }

  const HttpRequest& request_;
  HttpReceiver receiver_;
  DownloadProgress progress_;
  HttpReply reply_;
  bool receiving_ = false;
  std::exception_ptr thrown_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

HttpReply http_head(const HttpRequest& request) { return Transfer(request).head(); }

HttpReply http_get(const HttpRequest& request, const HttpReceiver& receiver, const DownloadProgress& progress) {
  return Transfer(request).get(receiver, progress);
}

}  // namespace milgrad
