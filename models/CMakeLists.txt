milgrad_library(models PUBLIC milgrad_weights FOLDERS encoders end_to_end heads targets training)
