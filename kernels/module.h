#pragma once

#include <string>

namespace milgrad {

// Loads libmilgrad_<name>.so for good, and returns its function milgrad_open_<name>. `needs` names what the module is
// built with, for the message if it is missing.
void* load_module(const std::string& name, const std::string& needs, bool global_symbols = false);

}  // namespace milgrad
