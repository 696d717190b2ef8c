milgrad_library(table PUBLIC milgrad_weights PRIVATE pugixml::pugixml PkgConfig::UTF8PROC)
