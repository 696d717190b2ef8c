milgrad_test(cohort milgrad_pipeline)
