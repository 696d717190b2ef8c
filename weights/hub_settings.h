#pragma once

#include <filesystem>
#include <string>

// What the environment says about the hub. The variables and their order are those of the hub's own client.
namespace milgrad {

// The variable's value, or nothing if it is not set.
std::string environment_text(const char* name);

// Without a final slash.
std::string hub_endpoint();

bool hub_is_offline();

// Empty if the user has none.
std::string hub_token();

// Where the hub's own client keeps its downloads. milgrad only reads there.
std::filesystem::path hub_client_cache();

}  // namespace milgrad
