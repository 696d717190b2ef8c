milgrad_library(report PUBLIC milgrad_cohort)
