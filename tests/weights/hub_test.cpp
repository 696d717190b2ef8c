#include <future>

#include "milgrad/tests/weights/mock_hub.h"
#include "milgrad/weights/checkpoint.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/pytorch.h"

namespace milgrad {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const std::string kProxyPage = "<!DOCTYPE html><html>Sign in</html>";
const std::string kShardIndex = R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})";

class Hub : public MockHubTest {
 protected:
  Hub() { files["lab/net/resolve/main/model.safetensors"] = body; }

  std::string one_tensor(const std::string& name, const std::vector<float>& values) const {
    return bytes_of({.tensors = {{name, StoredTensor::from_floats({std::ssize(values)}, values)}}});
  }

  static std::vector<float> loaded(const std::string& name) { return load_weights(name).floats("w", {2}); }
  static bool is_cached(const std::string& file) { return exists(cache_folder() / "hub/lab/net" / file); }

  std::string requests_of_a_download() {
    remove_all(cache_folder());
    load_weights("lab/net");
    return hub.take_requests();
  }

  // Leaves all but the last value of `body` as an unfinished download.
  void break_a_download(const std::string& headers) const {
    remove_all(cache_folder());
    const std::string reply = http_reply(200, headers, body);
    const MockServer breaking(reply.substr(0, reply.size() - sizeof(float)));
    breaking.be_the_hub();
    EXPECT_FAILS(load_weights("lab/net"), "cut short");
    EXPECT_FALSE(is_cached("model.safetensors"));
  }

  // The reply to a request for what break_a_download() left out.
  std::string rest_of(const std::string& file, const std::string& headers) const {
    return http_reply(206,
                      fmt::format("{}Content-Range: bytes {}-{}/{}\r\n", headers, kept, file.size() - 1, file.size()),
                      file.substr(kept));
  }

  const std::string body = one_tensor("module.w", {5, 6});
  const std::string newer_body = one_tensor("module.w", {7, 8});
  const size_t kept = body.size() - sizeof(float);
};

bool asks_for_a_range(const std::string& request) { return request.find("Range: ") != std::string::npos; }

TEST_F(Hub, DownloadsOnceWithProgress) {
  std::pair<int64_t, int64_t> last;
  const StateDict state = load_weights("lab/net", [&](int64_t done, int64_t total) { last = {done, total}; });
  EXPECT_THAT(state.floats("w", {2}), ElementsAre(5, 6));
  EXPECT_THAT(last, testing::Pair(body.size(), body.size()));
  EXPECT_THAT(hub.take_requests(), HasSubstr("GET /lab/net/resolve/main/model.safetensors "));
  for (const char* spelling : {"lab/net", "Lab/NET", "hf-hub:lab/net", "https://huggingface.co/lab/net/tree/main"}) {
    EXPECT_EQ(fingerprint(load_weights(spelling)), fingerprint(state));
  }
  EXPECT_EQ(hub.take_requests(), "");
  files["lab/net/resolve/main/old/net.bin"] = newer_body;
  EXPECT_THAT(loaded("lab/net:old/net.bin"), ElementsAre(7, 8));
}

TEST_F(Hub, DownloadsOnceForJobsThatStartTogether) {
  std::array<std::future<std::vector<float>>, 4> jobs;
  for (auto& job : jobs) job = std::async(std::launch::async, loaded, "lab/net");
  for (auto& job : jobs) EXPECT_THAT(job.get(), ElementsAre(5, 6));
  const std::string requests = hub.take_requests();
  EXPECT_EQ(requests.find("GET "), requests.rfind("GET "));
}

TEST_F(Hub, TakesAPyTorchFileWhereThereIsNoOther) {
  write_pytorch(folder / "net.pt", {.tensors = {{"w", StoredTensor::from_floats({2}, {1, 2})}}});
  files["lab/old/resolve/main/pytorch_model.bin"] = read_whole(folder / "net.pt", 9999);
  EXPECT_THAT(loaded("lab/old"), ElementsAre(1, 2));
  hub.take_requests();
  EXPECT_THAT(loaded("lab/old"), ElementsAre(1, 2));
  EXPECT_EQ(hub.take_requests(), "");
}

TEST_F(Hub, FindsTheTokenWhereTheHubsClientDoes) {
  EXPECT_THAT(requests_of_a_download(), Not(HasSubstr("Authorization")));
  folder.write(".cache/huggingface/token", "in-home\n");
  EXPECT_THAT(requests_of_a_download(), HasSubstr("Bearer in-home\r\n"));
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  EXPECT_THAT(requests_of_a_download(), Not(HasSubstr("Authorization")));
  unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");

  folder.write("xdg/huggingface/token", "in-xdg");
  folder.write("hf/token", " in-hf-home\r\n");
  const std::vector<std::array<std::string, 3>> each_over_the_last = {
      {"XDG_CACHE_HOME", folder / "xdg", "in-xdg"},
      {"HF_HOME", "~/hf", "in-hf-home"},
      {"HF_TOKEN_PATH", folder.write("secret", "at-its-path"), "at-its-path"},
      {"HUGGING_FACE_HUB_TOKEN", "old-variable", "old-variable"},
      {"HF_TOKEN", "variable\n", "variable"}};
  for (const auto& [variable, value, token] : each_over_the_last) {
    setenv(variable.c_str(), value.c_str(), 1);
    EXPECT_THAT(requests_of_a_download(), HasSubstr(fmt::format("Bearer {}\r\n", token)));
  }
}

TEST_F(Hub, KeepsTheTokenFromAServerThatItRedirectsTo) {
  folder.write(".cache/huggingface/token", "made-up-token");
  files["blob"] = body;
  MockServer front(http_reply(302, fmt::format("Location: {}blob\r\n", hub.url()), ""));
  front.be_the_hub();
  load_weights("lab/net");
  EXPECT_THAT(front.take_requests(), HasSubstr("Authorization: Bearer made-up-token"));
  EXPECT_THAT(hub.take_requests(), AllOf(HasSubstr("HEAD /blob"), HasSubstr("GET /blob"), Not(HasSubstr("made-up"))));
}

TEST_F(Hub, ReadsTheMainBranchInTheClientsCache) {
  add_to_client_cache("models--Lab--NET", "bb", "model.safetensors", body);
  add_to_client_cache("models--Lab--NET", "aa", "model.safetensors", newer_body);
  EXPECT_THAT(loaded("lab/net"), ElementsAre(7, 8));
  EXPECT_THAT(loaded(folder / ".cache/huggingface/hub/models--Lab--NET"), ElementsAre(7, 8));

  std::filesystem::path place = folder / ".cache/huggingface/hub";
  for (const std::string variable : {"HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"}) {
    const std::filesystem::path moved = folder / variable / "hub";
    create_directory(moved.parent_path());
    rename(place, moved);
    place = moved;
    setenv(variable.c_str(), (variable == "HF_HOME" ? moved.parent_path() : moved).c_str(), 1);
    EXPECT_THAT(loaded("lab/net"), ElementsAre(7, 8)) << variable;
  }
  EXPECT_EQ(hub.take_requests(), "");
  EXPECT_FALSE(exists(cache_folder()));
}

TEST_F(Hub, PrefersItsOwnCacheAndNeverWritesInTheClients) {
  const std::filesystem::path snapshot = add_to_client_cache("models--lab--net", "aa", "config.json", "{}");
  const auto entries = [&] {
    const std::filesystem::recursive_directory_iterator all(folder / ".cache/huggingface");
    return std::distance(begin(all), end(all));
  };
  const auto before = entries();
  EXPECT_THAT(loaded("lab/net"), ElementsAre(5, 6));
  EXPECT_EQ(entries(), before);
  folder.write(snapshot / "model.safetensors", newer_body);
  EXPECT_THAT(loaded("lab/net"), ElementsAre(5, 6));
}

TEST_F(Hub, KnowsEachWayToSayOffline) {
  for (const char* variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    for (const char* yes : {"1", "ON", "on", "Yes", "TRUE", "true"}) {
      setenv(variable, yes, 1);
      EXPECT_FAILS(load_weights("lab/net"), "not in the cache");
    }
    unsetenv(variable);
  }
  EXPECT_EQ(hub.take_requests(), "");
  for (const char* no : {"0", "false", ""}) {
    setenv("HF_HUB_OFFLINE", no, 1);
    EXPECT_THAT(requests_of_a_download(), HasSubstr("GET "));
  }
}

TEST_F(Hub, TakesCertificatesFromEachVariable) {
  setenv("HF_ENDPOINT", fmt::format("https://{}", hub.address()).c_str(), 1);
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    const std::filesystem::path bundle = folder.write(variable, "no certificate");
    setenv(variable, bundle.c_str(), 1);
    EXPECT_FAILS(load_weights("lab/net"),
                 fmt::format("certificates from {}, which {} names", bundle.string(), variable));
  }
}

TEST_F(Hub, NamesEachFailureAndCachesNothing) {
  const std::map<std::string, std::string> causes = {{"HTTP/1.1 200 OK\r\n\r\n" + body.substr(0, kept), "cut short"},
                                                     {http_reply(200, "", ""), "not a safetensors file"},
                                                     {http_reply(302, "", kProxyPage), "HTTP 302"},
                                                     {http_reply(401, "", ""), "set HF_TOKEN"},
                                                     {http_reply(403, "", ""), "gated"},
                                                     {http_reply(404, "", ""), "no such model"},
                                                     {http_reply(503, "", ""), "HTTP 503"}};
  for (const auto& cause : causes) {
    const MockServer failing(cause.first);
    failing.be_the_hub();
    EXPECT_FAILS(load_weights("lab/net"), cause.second);
    EXPECT_FALSE(is_cached("model.safetensors"));
  }
}

TEST_F(Hub, CachesNoPageOfAProxy) {
  const MockServer proxy(http_reply(200, "", kProxyPage));
  proxy.be_the_hub();
  for (const std::string file : {"model.safetensors", "pytorch_model.bin", "net.pth", "config.json"}) {
    EXPECT_FAILS(fetch_from_hub({"lab/net", file}), "a proxy may have sent a page");
    EXPECT_FALSE(is_cached(file));
  }
}

TEST_F(Hub, ReplacesAPageThatIsInTheCacheAlready) {
  files["lab/net/resolve/main/pytorch_model.bin"] = body;
  files["lab/net/resolve/main/config.json"] = "{}";
  for (const std::string file : {"pytorch_model.bin", "config.json"}) {
    const std::filesystem::path cached = folder.write(cache_folder() / "hub/lab/net" / file, kProxyPage);
    setenv("HF_HUB_OFFLINE", "1", 1);
    EXPECT_FAILS(fetch_from_hub({"lab/net", file}), "the cache holds something else");
    unsetenv("HF_HUB_OFFLINE");
    EXPECT_EQ(fetch_from_hub({"lab/net", file}).path, cached);
    EXPECT_EQ(read_whole(cached, 999), files.at("lab/net/resolve/main/" + file));
  }
}

TEST_F(Hub, ContinuesABrokenDownload) {
  const std::string tag = "ETag: \"one\"\r\n";
  // Some mirrors name the version only to a HEAD request.
  for (const std::string& tag_of_the_rest : {tag, std::string()}) {
    break_a_download(tag);
    MockServer server([&](const std::string& request) {
      return asks_for_a_range(request) ? rest_of(body, tag_of_the_rest) : http_reply(200, tag, newer_body);
    });
    server.be_the_hub();
    std::pair<int64_t, int64_t> last;
    const StateDict state = load_weights("lab/net", [&](int64_t done, int64_t total) { last = {done, total}; });
    EXPECT_THAT(state.floats("w", {2}), ElementsAre(5, 6));
    EXPECT_THAT(last, testing::Pair(body.size(), body.size()));
    EXPECT_THAT(server.take_requests(), HasSubstr(fmt::format("Range: bytes={}-\r\n", kept)));
  }
}

TEST_F(Hub, ContinuesAfterARedirectByTheHubsOwnTag) {
  break_a_download("X-Linked-ETag: \"hash\"\r\nETag: \"of one server\"\r\n");
  const MockServer storage(rest_of(body, "ETag: \"of another\"\r\n"));
  const MockServer front(
      http_reply(302, fmt::format("X-Linked-ETag: \"hash\"\r\nLocation: {}\r\n", storage.url()), ""));
  front.be_the_hub();
  EXPECT_THAT(loaded("lab/net"), ElementsAre(5, 6));
}

TEST_F(Hub, NeverJoinsTwoVersions) {
  const std::string one = "ETag: \"one\"\r\n";
  const std::string two = "ETag: \"two\"\r\n";
  const std::string weak = "ETag: W/\"one\"\r\n";
  struct Case {
    const char* what;
    std::string first_tag;
    std::string later_tag;
    std::string reply_to_a_range;
  };
  const std::vector<Case> cases = {
      {"a new version", one, two, rest_of(newer_body, "")},
      {"a new version just after the HEAD request", one, one, rest_of(newer_body, two)},
      {"no tags", "", "", rest_of(newer_body, "")},
      {"weak tags", weak, weak, rest_of(newer_body, weak)},
      {"ranges are ignored", one, one, http_reply(200, one, newer_body)},
      {"another range", one, one, http_reply(206, one + "Content-Range: bytes 0-3/4\r\n", "1234")},
      {"the range is refused", one, one, http_reply(416, "", "")}};
  for (const Case& each : cases) {
    break_a_download(each.first_tag);
    const MockServer server([&](const std::string& request) {
      return asks_for_a_range(request) ? each.reply_to_a_range : http_reply(200, each.later_tag, newer_body);
    });
    server.be_the_hub();
    EXPECT_THAT(loaded("lab/net"), ElementsAre(7, 8)) << each.what;
  }
}

TEST_F(Hub, CanBeCancelledFromTheProgressCallback) {
  EXPECT_FAILS(load_weights("lab/net", [](int64_t, int64_t) { fail("stopped"); }), "stopped");
  EXPECT_FALSE(is_cached("model.safetensors"));
}

TEST_F(Hub, AsksNothingForAMissingFileOrAnOddName) {
  EXPECT_FAILS(load_weights("runs/model.safetensors"), "no such file");
  EXPECT_FAILS(load_weights("../no-such-model"), "not a hub name");
  EXPECT_FAILS(load_weights("https://huggingface.co/lab/net/tree/other-branch"), "not a hub name");
  EXPECT_FAILS(load_weights("lab/net:../../x"), "not the name of a file");
  EXPECT_EQ(hub.take_requests(), "");
}

TEST_F(Hub, JoinsShardsFromAFolder) {
  const StateDict whole{
      .tensors = {{"a", StoredTensor::from_floats({1}, {1})}, {"b", StoredTensor::from_floats({1}, {2})}}};
  const std::filesystem::path index = folder.write("copy/model.safetensors.index.json", kShardIndex);
  const std::filesystem::path one = folder.write("copy/one.safetensors", one_tensor("a", {1}));
  EXPECT_FAILS(load_weights(folder / "copy"), "two.safetensors: cannot read");
  const std::filesystem::path two = folder.write("copy/two.safetensors", one_tensor("b", {2}));
  EXPECT_EQ(fingerprint(load_weights(folder / "copy")), fingerprint(whole));
  EXPECT_EQ(fingerprint(load_weights(index)), fingerprint(whole));
  EXPECT_THAT(Checkpoint(folder / "copy").files(), ElementsAre(index, one, two));

  folder.write(two, one_tensor("c", {2}));
  EXPECT_FAILS(load_weights(index), "two.safetensors: has no tensor 'b'");
  folder.write(two, bytes_of(whole));
  EXPECT_FAILS(load_weights(index), "two.safetensors: has tensors that the index doesn't");
  const std::map<std::string, std::string> causes = {{R"({"weight_map": {"a": "../one"}})", "not a file beside it"},
                                                     {R"({"weight_map": {"a": 1}})", "not an index"},
                                                     {R"({"weight_map": {}})", "lists no tensors"},
                                                     {kProxyPage, "not an index"}};
  for (const auto& cause : causes) {
    folder.write(index, cause.first);
    EXPECT_FAILS(load_weights(index), cause.second);
  }
  remove(index);
  EXPECT_FAILS(load_weights(folder / "copy"), "holds no model.safetensors");
}

TEST_F(Hub, TakesAllShardsFromOneCommit) {
  std::map<std::string, std::string> replies = {
      {"/main/model.safetensors.index.json ", http_reply(200, "X-Repo-Commit: aa\r\n", "")},
      {"/aa/model.safetensors.index.json ", http_reply(200, "", kShardIndex)},
      {"/aa/one.safetensors ", http_reply(200, "", one_tensor("a", {1}))},
      {"/aa/two.safetensors ", http_reply(503, "", "")},
      {"/main/two.safetensors ", http_reply(200, "", one_tensor("b", {9}))}};
  MockServer server([&](const std::string& request) {
    for (const auto& [path, reply] : replies) {
      if (request.find(path) != std::string::npos) return reply;
    }
    return http_reply(404, "", "");
  });
  server.be_the_hub();
  EXPECT_FAILS(load_weights("lab/large"), "two.safetensors: the hub answered HTTP 503");
  replies["/aa/two.safetensors "] = http_reply(200, "", one_tensor("b", {2}));
  EXPECT_THAT(load_weights("lab/large").floats("b", {1}), ElementsAre(2));
  server.take_requests();
  EXPECT_THAT(load_weights("lab/large").floats("a", {1}), ElementsAre(1));
  EXPECT_EQ(server.take_requests(), "");
}

TEST_F(Hub, CompletesShardsThatTheClientsCacheLacks) {
  add_to_client_cache("models--lab--large", "aa", "model.safetensors.index.json", kShardIndex);
  add_to_client_cache("models--lab--large", "aa", "one.safetensors", one_tensor("a", {1}));
  files["lab/large/resolve/aa/two.safetensors"] = one_tensor("b", {2});
  EXPECT_THAT(load_weights("lab/large").floats("b", {1}), ElementsAre(2));

  // The client then moves on to a new commit, to which the shard that was downloaded above doesn't belong.
  add_to_client_cache("models--lab--large", "bb", "model.safetensors.index.json", kShardIndex);
  add_to_client_cache("models--lab--large", "bb", "one.safetensors", one_tensor("a", {3}));
  add_to_client_cache("models--lab--large", "bb", "two.safetensors", one_tensor("b", {4}));
  EXPECT_THAT(load_weights("lab/large").floats("b", {1}), ElementsAre(4));
}

}  // namespace
}  // namespace milgrad
