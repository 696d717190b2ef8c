milgrad_library(report PUBLIC milgrad_cohort milgrad_slide PRIVATE nlohmann_json::nlohmann_json)
