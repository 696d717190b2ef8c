# These tests are part of the programs of tests/cli and tests/models, and need Slurm or MPI around them.
set(cluster bash ${CMAKE_CURRENT_SOURCE_DIR}/with_cluster.sh ${PROJECT_BINARY_DIR})
set(only --gtest_also_run_disabled_tests --gtest_filter=)
add_test(NAME cluster_slurm COMMAND ${cluster} $<TARGET_FILE:test_cli> ${only}Slurm.* WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME cluster_mpi COMMAND ${cluster} $<TARGET_FILE:test_cli> ${only}Mpi.* WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME cluster_gradients COMMAND ${cluster} mpirun --oversubscribe -n 2 $<TARGET_FILE:test_models> ${only}Mpi.*)
set_tests_properties(cluster_slurm cluster_mpi cluster_gradients
                     PROPERTIES LABELS slow SKIP_RETURN_CODE 77 RESOURCE_LOCK cluster TIMEOUT 1200)
