#pragma once

#include <string>

namespace milgrad {

// Whether libraries that are loaded later can see a module's symbols.
enum class Symbols { kLocal, kGlobal };

// Loads libmilgrad_<name>.so for good, and returns its function milgrad_open_<name>. `needs` names what the module is
// built with, for the message if it is missing.
void* load_module(const std::string& name, const std::string& needs, Symbols symbols = Symbols::kLocal);

}  // namespace milgrad
