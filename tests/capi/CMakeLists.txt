milgrad_test(capi milgrad_c milgrad_pipeline)
add_dependencies(test_capi milgrad milgrad_examples)
target_compile_definitions(test_capi PRIVATE MILGRAD_PROGRAM="$<TARGET_FILE:milgrad>"
                                             MILGRAD_BUILD="${PROJECT_BINARY_DIR}")
