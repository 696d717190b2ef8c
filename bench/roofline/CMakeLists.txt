milgrad_benchmark(roofline milgrad_report)
if(TARGET milgrad_cuda)
  add_dependencies(bench_roofline milgrad_cuda)
endif()
