# For `make COMPILER=clang`. It is apart from environment.yml, where LLVM would hold it to its own release.
name: plait-clang
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx 23.*
