# The three kinds of target: a folder's library, its tests and its benchmarks.

function(milgrad_warnings target)
  set(flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${MILGRAD_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# Makes the current folder's headers visible as "milgrad/<folder>/...", to `target` and what links it and to nothing
# else. An include against the direction of dependencies therefore fails to compile.
function(milgrad_expose_headers target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${root}/milgrad/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/milgrad/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

# Installs milgrad_NAME as milgrad::NAME, in one of the package's parts: engine, tools or c.
function(milgrad_export name part)
  add_library(milgrad::${name} ALIAS milgrad_${name})
  set_target_properties(milgrad_${name} PROPERTIES EXPORT_NAME ${name})
  set(component development)
  if(part STREQUAL c)
    set(component runtime)
  endif()
  install(TARGETS milgrad_${name} EXPORT ${part} DESTINATION lib COMPONENT ${component} INCLUDES DESTINATION include)
endfunction()

# milgrad_library(NAME [PUBLIC libs...] [PRIVATE libs...] [FOLDERS subfolders...]) builds milgrad_NAME from the .cpp
# files of the folder and those subfolders, and installs it if milgrad_part is set.
function(milgrad_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" FOLDERS)
  list(TRANSFORM library_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${library_FOLDERS})
  add_library(milgrad_${name} STATIC ${sources})
  milgrad_expose_headers(milgrad_${name} PUBLIC)
  milgrad_warnings(milgrad_${name})
  target_link_libraries(milgrad_${name} ${library_UNPARSED_ARGUMENTS})
  if(milgrad_part)
    milgrad_export(${name} ${milgrad_part})
  endif()
endfunction()

# milgrad_test(NAME libs...) builds test_NAME from the folder's .cpp files, and gives it to CTest as NAME. A program
# that skips some tests still passes, so a folder with tests that can skip also gets NAME_in_full, which CTest shows as
# skipped if any of them was. `ctest -V -R NAME_in_full` says which, and why.
function(milgrad_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  milgrad_warnings(test_${name})
  target_compile_options(test_${name} PRIVATE -O1)  # Tests build twice as fast, and spend their time in the libraries.
  target_link_libraries(test_${name} PRIVATE milgrad_test_support ${ARGN})
  set(results ${CMAKE_CURRENT_BINARY_DIR}/results.xml)
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1 --gtest_output=xml:${results}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1;OMP_WAIT_POLICY=passive" FIXTURES_SETUP ${name})

  file(GLOB sources_and_headers *.cpp *.h)
  foreach(file ${sources_and_headers})
    file(STRINGS ${file} skips REGEX "GTEST_SKIP|SKIP_WITHOUT")
    if(skips)
      # The closing tag makes grep succeed on a whole file in which nothing was skipped.
      add_test(NAME ${name}_in_full COMMAND grep --after-context=2 -e result=.skipped -e </testsuites> ${results})
      set_tests_properties(${name}_in_full PROPERTIES FIXTURES_REQUIRED ${name} SKIP_REGULAR_EXPRESSION result=.skipped)
      break()
    endif()
  endforeach()
endfunction()

# milgrad_benchmark(NAME libs...) builds bench_NAME from the folder's .cpp files.
function(milgrad_benchmark name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(bench_${name} ${sources})
  milgrad_warnings(bench_${name})
  target_link_libraries(bench_${name} PRIVATE benchmark::benchmark ${ARGN})
endfunction()

function(milgrad_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
