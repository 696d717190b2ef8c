milgrad_library(pipeline PUBLIC milgrad_report PRIVATE OpenMP::OpenMP_CXX)
