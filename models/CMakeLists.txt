milgrad_library(models PUBLIC milgrad_weights)
