# Builds milgrad without root, and with OpenSlide 4, which reads DICOM. See docs/install.md.
# conda-forge has no stb, so CMake fetches stb_image.h.
name: milgrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - pkg-config
  - cairo
  - cli11
  - fmt
  - geos
  - hdf5
  - libcurl
  - libdeflate
  - libhwy
  - libjpeg-turbo
  - libtiff
  - libutf8proc
  - libzip
  - nlohmann_json
  - openslide >=4
  - pugixml
  - xxhash
  # The pkg-config files of those above name these.
  - bzip2
  - expat
  - freetype
  - glib
  - liblzma-devel
  - libpng
  - libxml2-devel
  - zlib
