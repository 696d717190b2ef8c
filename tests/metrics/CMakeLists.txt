milgrad_test(metrics milgrad_targets)
