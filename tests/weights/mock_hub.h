#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "milgrad/tests/support/files.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {

// Answers HTTP requests on a loopback port, one connection at a time.
class MockServer {
 public:
  using Handler = std::function<std::string(const std::string& request)>;

  explicit MockServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    require(bind(socket_, generic, size) == 0 && listen(socket_, 4) == 0 && getsockname(socket_, generic, &size) == 0,
            "cannot listen on the loopback interface");
    address_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  // Gives every request the same reply.
  explicit MockServer(const std::string& reply) : MockServer([reply](const std::string&) { return reply; }) {}
  ~MockServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& address() const { return address_; }
  std::string url() const { return fmt::format("http://{}/", address_); }
  void be_the_hub() const { setenv("HF_ENDPOINT", url().c_str(), 1); }
  std::string take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, "");
  }

 private:
  static std::string read_request(int client) {
    constexpr char kTlsHandshake = 0x16;  // It has no blank line to wait for.
    std::string request;
    char next = 0;
    while (!request.ends_with("\r\n\r\n") && read(client, &next, 1) == 1 && next != kTlsHandshake) request += next;
    return request;
  }

  void serve() {
    for (;;) {
      const int client = accept(socket_, nullptr, nullptr);
      if (client < 0) return;
      const std::string request = read_request(client);
      const std::lock_guard lock(mutex_);
      requests_ += request;
      std::string reply = handler_(request);
      if (request.starts_with("HEAD ")) reply.resize(reply.find("\r\n\r\n") + 4);
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
      close(client);
    }
  }

  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  Handler handler_;
  std::string address_;
  std::string requests_;
  std::mutex mutex_;
  std::thread thread_;
};

inline std::string http_reply(int status, const std::string& headers, const std::string& body) {
  return fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}", status, headers,
                     body.size(), body);
}

// A hub that serves `files`. The user's own token and caches are out of reach while the test runs.
class MockHubTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "REQUESTS_CA_BUNDLE",
          "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR", "HF_ENDPOINT", "HOME", "XDG_CACHE_HOME", "no_proxy"}) {
      const char* value = std::getenv(name);
      saved_variables_[name] = value != nullptr ? std::optional<std::string>(value) : std::nullopt;
      unsetenv(name);
    }
    setenv("HOME", folder.path().c_str(), 1);
    setenv("no_proxy", "127.0.0.1", 1);
    hub.be_the_hub();
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_variables_) {
      if (value) {
        setenv(name.c_str(), value->c_str(), 1);
      } else {
        unsetenv(name.c_str());
      }
    }
  }

  std::string bytes_of(const StateDict& state) const {
    write_safetensors(folder / "bytes", state);
    return read_whole(folder / "bytes", 1 << 20);
  }

  // Puts a file into the hub client's cache as that client does: a blob, and a link to it in a snapshot.
  std::filesystem::path add_to_client_cache(const std::string& repository_folder, const std::string& commit,
                                            const std::string& file, const std::string& content) const {
    const std::filesystem::path root = folder / ".cache/huggingface/hub" / repository_folder;
    const std::filesystem::path blob = folder.write(root / "blobs" / fmt::format("{}-{}", commit, file), content);
    const std::filesystem::path snapshot = root / "snapshots" / commit;
    create_directories(snapshot);
    create_symlink(relative(blob, snapshot), snapshot / file);
    folder.write(root / "refs/main", commit);
    return snapshot;
  }

  ScratchFolder folder;
  std::map<std::string, std::string> files;  // By their paths in a URL, after the first slash.
  MockServer hub{[this](const std::string& request) {
    const size_t start = request.find('/') + 1;
    const std::string path = request.substr(start, request.find(' ', start) - start);
    return files.contains(path) ? http_reply(200, "", files.at(path)) : http_reply(404, "", "");
  }};

 private:
  std::map<std::string, std::optional<std::string>> saved_variables_;
};

}  // namespace milgrad
