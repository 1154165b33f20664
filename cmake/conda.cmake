# A compiler from a conda environment takes its libraries from there, and never the system's.

cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
cmake_path(GET compiler_folder PARENT_PATH compiler_prefix)
if(EXISTS ${compiler_prefix}/conda-meta)
  set(PLAIT_CONDA_PREFIX ${compiler_prefix} CACHE PATH "The conda environment that has the libraries")
endif()

if(PLAIT_CONDA_PREFIX)
  list(APPEND CMAKE_PREFIX_PATH ${PLAIT_CONDA_PREFIX})
  # So that what is installed runs without activating the environment.
  add_link_options("LINKER:-rpath,${PLAIT_CONDA_PREFIX}/lib,-rpath-link,${PLAIT_CONDA_PREFIX}/lib")
  # Were this empty, installing would leave an empty entry in that path, which means the current folder.
  set(CMAKE_INSTALL_RPATH ${PLAIT_CONDA_PREFIX}/lib)
  # A program from the system's compiler would load the system's libstdc++, which may be too old.
  set(plait_cxx_runtime ${PLAIT_CONDA_PREFIX}/lib/libstdc++.so.6)
  set(plait_cxx_runtime_flags " ${plait_cxx_runtime} -Wl,-rpath,${PLAIT_CONDA_PREFIX}/lib")
endif()
