milgrad_library(targets PUBLIC milgrad_metrics nlohmann_json::nlohmann_json)
