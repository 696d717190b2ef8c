#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "milgrad/tests/support/files.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"
#include "milgrad/weights/whole_file.h"

namespace milgrad {
namespace {

// Gives every request on its loopback port the same reply.
class MockServer {
 public:
  explicit MockServer(std::string reply) : reply_(std::move(reply)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    require(bind(socket_, generic, size) == 0 && listen(socket_, 4) == 0 && getsockname(socket_, generic, &size) == 0,
            "cannot listen on the loopback interface");
    url_ = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  ~MockServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }
  void be_the_hub() const { setenv("HF_ENDPOINT", url_.c_str(), 1); }
  std::string take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, "");
  }

 private:
  void serve() {
    for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request;
      for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
      const std::lock_guard lock(mutex_);
      requests_ += request;
      send(client, reply_.data(), reply_.size(), MSG_NOSIGNAL);
    }
  }

  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string reply_, url_, requests_;
  std::mutex mutex_;
  std::thread thread_;
};

class Hub : public testing::Test {
 protected:
  void SetUp() override {
    setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
    setenv("HF_TOKEN", "made-up-token", 1);
    setenv("no_proxy", "127.0.0.1", 1);
    unsetenv("HF_HUB_OFFLINE");
    hub.be_the_hub();
  }

  std::string tiny_weights() const {
    write_safetensors(folder / "tiny", {.tensors = {{"module.w", StoredTensor::from_floats({1}, {5})}}});
    return read_whole(folder / "tiny", 999);
  }

  ScratchFolder folder;
  std::string body = tiny_weights();
  std::string whole_reply = fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
  MockServer hub{whole_reply};
};

TEST_F(Hub, DownloadsOnceWithProgress) {
  std::pair<int64_t, int64_t> last;
  const StateDict state = load_weights("lab/net", [&](int64_t done, int64_t total) { last = {done, total}; });
  EXPECT_THAT(state.floats("w", {1}), testing::ElementsAre(5));
  EXPECT_THAT(last, testing::Pair(body.size(), body.size()));
  EXPECT_THAT(hub.take_requests(), testing::StartsWith("GET /lab/net/resolve/main/model.safetensors "));
  EXPECT_EQ(fingerprint(load_weights("lab/net")), fingerprint(state));
  EXPECT_EQ(hub.take_requests(), "");
  load_weights("lab/net:old/net.bin");
  EXPECT_THAT(hub.take_requests(), testing::StartsWith("GET /lab/net/resolve/main/old/net.bin "));
}

TEST_F(Hub, KeepsTheTokenFromAServerThatItRedirectsTo) {
  MockServer front(fmt::format("HTTP/1.1 302 Found\r\nLocation: {}blob\r\nContent-Length: 0\r\n\r\n", hub.url()));
  front.be_the_hub();
  load_weights("lab/net");
  EXPECT_THAT(front.take_requests(), testing::HasSubstr("Authorization: Bearer made-up-token"));
  EXPECT_THAT(hub.take_requests(),
              testing::AllOf(testing::StartsWith("GET /blob"), Not(testing::HasSubstr("made-up"))));
}

TEST_F(Hub, NamesEachFailureAndCachesNothing) {
  const std::map<std::string, std::string> causes = {
      {whole_reply.substr(0, whole_reply.size() - 2), "cut short"},
      {"HTTP/1.1 200 OK\r\n\r\n<html>Sign in</html>", "not a safetensors file"},
      {"HTTP/1.1 401 No\r\n\r\n", "set HF_TOKEN"},
      {"HTTP/1.1 403 No\r\n\r\n", "gated"},
      {"HTTP/1.1 404 No\r\n\r\n", "no such model"},
      {"HTTP/1.1 503 No\r\n\r\n", "HTTP 503"}};
  for (const auto& cause : causes) {
    const MockServer failing(cause.first);
    failing.be_the_hub();
    EXPECT_FAILS(load_weights("lab/net"), cause.second);
    EXPECT_TRUE(is_empty(cache_folder() / "hub/lab/net"));
  }
}

TEST_F(Hub, CanBeCancelledFromTheProgressCallback) {
  EXPECT_FAILS(load_weights("lab/net", [](int64_t, int64_t) { fail("stopped"); }), "stopped");
  EXPECT_TRUE(is_empty(cache_folder() / "hub/lab/net"));
}

TEST_F(Hub, AsksNothingForAMissingFileAnOddNameOrOffline) {
  EXPECT_FAILS(load_weights("runs/model.safetensors"), "no such file");
  EXPECT_FAILS(load_weights("../net"), "not a hub name");
  EXPECT_FAILS(load_weights("lab/net:../../x"), "not the name of a file");
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_FAILS(load_weights("lab/net"), "not in the cache");
  EXPECT_EQ(hub.take_requests(), "");
}

}  // namespace
}  // namespace milgrad
