milgrad_library(cohort PUBLIC milgrad_features)
