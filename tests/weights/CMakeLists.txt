milgrad_test(weights milgrad_weights)
