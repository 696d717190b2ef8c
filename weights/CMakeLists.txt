milgrad_library(weights PUBLIC milgrad_engine)
