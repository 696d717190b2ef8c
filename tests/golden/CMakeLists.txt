milgrad_test(golden milgrad_slide nlohmann_json::nlohmann_json)
add_dependencies(test_golden milgrad)
target_compile_definitions(test_golden PRIVATE MILGRAD_PROGRAM="$<TARGET_FILE:milgrad>")
