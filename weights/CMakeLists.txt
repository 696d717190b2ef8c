milgrad_library(weights PUBLIC milgrad_engine
                PRIVATE CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::ZIP PkgConfig::XXHASH FOLDERS files)
