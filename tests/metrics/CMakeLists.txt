milgrad_test(metrics milgrad_metrics)
