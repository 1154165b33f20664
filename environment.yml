# What Plait is built with on any Linux but Debian 12. `make` creates it in .conda/build, unless the
# active environment was made from this file. The tests' other tools are in scripts/packages.
name: plait
channels: [conda-forge, nodefaults]
dependencies:
  # Held to the releases that are tested, as a newer one may change its interface or its warnings.
  - gxx 16.*
  - llvmdev 22.*
  - lld 22.*
  - fmt 12.*
  - python 3.13.*

  - binutils
  - ccache
  - cli11
  - cmake >=3.25
  - gmock
  - gtest
  - libzip
  - ninja
  - nlohmann_json
  - pip
  - xxhash
  - zlib
  - zstd
