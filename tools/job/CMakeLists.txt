milgrad_library(job PUBLIC milgrad_models milgrad_slide PRIVATE nlohmann_json::nlohmann_json PkgConfig::XXHASH)
target_compile_definitions(milgrad_job PUBLIC MILGRAD_VERSION="${PROJECT_VERSION}")

# Only some builds of xxHash choose their instructions at run time.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::XXHASH)
check_symbol_exists(XXH3_64bits_update_dispatch xxh_x86dispatch.h MILGRAD_XXH_DISPATCH)
if(MILGRAD_XXH_DISPATCH)
  target_compile_definitions(milgrad_job PRIVATE MILGRAD_XXH_DISPATCH)
endif()
