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
  pkg_check_modules(SlideLibraries REQUIRED IMPORTED_TARGET openslide libtiff-4 libjpeg libpng libdeflate cairo geos)
  pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
endmacro()
