if(TARGET milgrad_cuda)
  milgrad_test(gpu milgrad_models)
endif()
