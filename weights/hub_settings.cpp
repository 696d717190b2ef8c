#include "milgrad/weights/hub_settings.h"

#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <sstream>

#include "milgrad/weights/hub_name.h"

namespace milgrad {
namespace {

std::string first_variable_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    std::string value = environment_text(name);
    if (!value.empty()) return value;
  }
  return "";
}

bool means_yes(const std::string& value) {
  const std::string word = ascii_lower_case(value);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

// A job script or a container's settings can hold a ~ that no shell has expanded.
std::filesystem::path with_home_expanded(const std::string& path) {
  if (path == "~" || path.starts_with("~/")) return environment_text("HOME") + path.substr(1);
  return path;
}

std::filesystem::path hub_home() {
  const std::string home = environment_text("HF_HOME");
  if (!home.empty()) return with_home_expanded(home);
  const std::string caches = environment_text("XDG_CACHE_HOME");
  return with_home_expanded(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

std::filesystem::path token_file() {
  const std::string path = environment_text("HF_TOKEN_PATH");
  return path.empty() ? hub_home() / "token" : with_home_expanded(path);
}

}  // namespace

std::string environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string hub_endpoint() {
  std::string endpoint = environment_text("HF_ENDPOINT");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint.empty() ? "https://huggingface.co" : endpoint;
}

bool hub_is_offline() { return means_yes(first_variable_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

std::string hub_token() {
  // Reading one word leaves out the spaces and line ends around it.
  std::string token;
  std::istringstream(first_variable_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) >> token;
  if (token.empty() && !means_yes(environment_text("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
    std::ifstream(token_file()) >> token;
  }
  return token;
}

std::filesystem::path hub_client_cache() {
  const std::string cache = first_variable_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return cache.empty() ? hub_home() / "hub" : with_home_expanded(cache);
}

}  // namespace milgrad
