find_package(HDF5 REQUIRED COMPONENTS C)
milgrad_test(cli milgrad_pipeline HDF5::HDF5)
add_dependencies(test_cli milgrad)
target_compile_definitions(test_cli PRIVATE MILGRAD_PROGRAM="$<TARGET_FILE:milgrad>")

# GoogleTest leaves out what is named DISABLED_ unless it is asked.
add_test(NAME cli_slow COMMAND test_cli --gtest_also_run_disabled_tests --gtest_filter=DISABLED_*
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cli_slow PROPERTIES LABELS slow)
