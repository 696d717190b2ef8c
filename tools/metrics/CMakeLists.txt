milgrad_library(metrics PUBLIC milgrad_inference PRIVATE nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
