if(TARGET milgrad_cuda)
  milgrad_test(cudnn_plans milgrad_models milgrad_cudnn_plans)
endif()
