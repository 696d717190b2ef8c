#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace milgrad {

// What decides a result, by name. Work is resumed only where these are unchanged.
using Settings = std::map<std::string, std::string>;

std::string settings_to_json(const Settings& settings);
Settings settings_from_json(const std::string& text, const std::string& source);
Settings read_settings(const std::filesystem::path& path);

// Empty if it is not set.
std::string setting(const Settings& settings, const std::string& name);
// `otherwise` if it is not set. Fails, naming `source`, if it is not a number.
double number_setting(const Settings& settings, const std::string& name, double otherwise, const std::string& source);

// "seed 1 instead of 2", for each of `wanted` that `found` doesn't share. Empty if there are none.
std::string settings_differences(const Settings& found, const Settings& wanted);

// A short stand-in for long text.
std::string digest(std::string_view text);

}  // namespace milgrad
