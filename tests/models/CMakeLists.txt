milgrad_test(models milgrad_models)
