# The libraries that milgrad links. Both its own build and its installed package find them here.

macro(milgrad_find_engine_dependencies)
  find_package(PkgConfig REQUIRED)
  find_package(fmt REQUIRED)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)
endmacro()

macro(milgrad_find_tools_dependencies)
  enable_language(C)  # For FindHDF5.
  find_package(CURL REQUIRED)
  find_package(HDF5 REQUIRED COMPONENTS C)
  find_package(nlohmann_json REQUIRED)
  find_package(pugixml REQUIRED)
  find_package(Threads REQUIRED)
  pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
  pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
  pkg_check_modules(SlideLibraries REQUIRED IMPORTED_TARGET openslide libtiff-4 libjpeg libdeflate cairo geos)
  pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
endmacro()

# stb_image is one header that is compiled into milgrad, so only milgrad's own build needs it. Where no package has it,
# this fetches version 2.30. Sets STB_IMAGE_FOLDER; give that yourself to build with another copy, or offline.
function(milgrad_find_stb_image)
  find_path(STB_IMAGE_FOLDER stb_image.h PATH_SUFFIXES stb DOC "The folder that holds stb_image.h")
  if(STB_IMAGE_FOLDER)
    return()
  endif()
  set(url https://raw.githubusercontent.com/nothings/stb/013ac3beddff3dbffafd5177e7972067cd2b5083/stb_image.h)
  message(STATUS "Fetching ${url}; to use a copy of your own, set STB_IMAGE_FOLDER")
  file(DOWNLOAD ${url} ${PROJECT_BINARY_DIR}/stb/stb_image.h TLS_VERIFY ON INACTIVITY_TIMEOUT 60
       EXPECTED_HASH SHA256=594c2fe35d49488b4382dbfaec8f98366defca819d916ac95becf3e75f4200b3)
  set(STB_IMAGE_FOLDER ${PROJECT_BINARY_DIR}/stb PARENT_SCOPE)
endfunction()
