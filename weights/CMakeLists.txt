find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
milgrad_library(weights PUBLIC milgrad_engine
                PRIVATE CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::ZIP PkgConfig::XXHASH)
