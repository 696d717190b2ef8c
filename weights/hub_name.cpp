#include "milgrad/weights/hub_name.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <vector>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr std::string_view kCachedModelPrefix = "models--";
constexpr std::string_view kCachedNameSeparator = "--";

// Removes the first of `prefixes` that `text` starts with, and says whether there was one.
bool drop_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (ascii_lower_case(text).starts_with(prefix)) {
      text.remove_prefix(prefix.size());
      return true;
    }
  }
  return false;
}

std::vector<std::string> path_parts(const std::filesystem::path& path) {
  std::vector<std::string> parts;
  for (const std::filesystem::path& part : path) {
    if (!part.empty()) parts.push_back(part.string());
  }
  return parts;
}

std::string joined_path(std::span<const std::string> parts) {
  std::filesystem::path path;
  for (const std::string& part : parts) path /= part;
  return path.string();
}

std::optional<HubName> checked_hub_name(const std::string& repository, const std::string& file) {
  if (!is_plain_path(repository) || std::ranges::count(repository, '/') != 1) return std::nullopt;
  return HubName{repository, file};
}

// What follows the host: owner/model, owner/model/tree/main, or owner/model/(blob|resolve)/main/file.
std::optional<HubName> hub_name_of_url(std::string_view after_host) {
  const std::vector<std::string> parts = path_parts(after_host.substr(0, after_host.find_first_of("?#")));
  if (parts.size() < 2) return std::nullopt;
  const std::string repository = parts[0] + "/" + parts[1];
  if (parts.size() == 2) return checked_hub_name(repository, "");
  const bool known_view = parts[2] == "tree" || parts[2] == "blob" || parts[2] == "resolve";
  if (!known_view || parts.size() < 4 || parts[3] != "main") return std::nullopt;
  return checked_hub_name(repository, joined_path(std::span(parts).subspan(4)));
}

// models--owner--model, alone or before snapshots/commit[/file].
std::optional<HubName> hub_name_in_their_cache(std::span<const std::string> parts) {
  const std::string name = parts[0].substr(kCachedModelPrefix.size());
  const size_t separator = name.find(kCachedNameSeparator);
  if (separator == std::string::npos) return std::nullopt;
  const std::string repository = name.substr(0, separator) + "/" + name.substr(separator + kCachedNameSeparator.size());
  if (parts.size() == 1) return checked_hub_name(repository, "");
  if (parts.size() < 3 || parts[1] != "snapshots") return std::nullopt;
  return checked_hub_name(repository, joined_path(parts.subspan(3)));
}

}  // namespace

std::string HubName::text() const { return file.empty() ? repository : repository + ":" + file; }

std::optional<HubName> parse_hub_name(std::string_view text) {
  const bool has_scheme = drop_prefix(text, {"https://", "http://"});
  if (drop_prefix(text, {"huggingface.co/", "www.huggingface.co/", "hf.co/"})) return hub_name_of_url(text);
  if (has_scheme) return std::nullopt;
  drop_prefix(text, {"hf-hub:", "hf_hub:"});
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return checked_hub_name(std::string(text), "");
  return checked_hub_name(std::string(text.substr(0, colon)), std::string(text.substr(colon + 1)));
}

std::optional<HubName> hub_name_of_cached(const std::filesystem::path& path) {
  const std::vector<std::string> parts = path_parts(path.lexically_normal());
  for (std::span<const std::string> rest = parts; !rest.empty(); rest = rest.subspan(1)) {
    if (rest[0].starts_with(kCachedModelPrefix)) return hub_name_in_their_cache(rest);
    if (rest.size() >= 4 && rest[0] == "milgrad" && rest[1] == "hub" && !rest[2].starts_with(kCachedModelPrefix)) {
      return checked_hub_name(rest[2] + "/" + rest[3], joined_path(rest.subspan(4)));
    }
  }
  return std::nullopt;
}

std::string hub_cache_folder_name(const std::string& repository) {
  const size_t slash = repository.find('/');
  return fmt::format("{}{}{}{}", kCachedModelPrefix, repository.substr(0, slash), kCachedNameSeparator,
                     repository.substr(slash + 1));
}

bool is_plain_path(const std::string& path) {
  constexpr std::string_view kPlainCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-_./";
  if (ascii_lower_case(path).find_first_not_of(kPlainCharacters) != std::string::npos) return false;
  const std::string framed = fmt::format("/{}/", path);
  return framed.find("/.") == std::string::npos && framed.find("//") == std::string::npos;
}

std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

}  // namespace milgrad
