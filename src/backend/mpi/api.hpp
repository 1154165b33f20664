#pragma once

// The part of MPI that Plait uses, in the binary interface of Open MPI 3 to 5, so that building
// needs none of it. Each handle is the address of an object, and each function gives 0 for success.

#include "platform/dynamic_library.hpp"
#include "platform/library_files.hpp"

namespace plait::backend::mpi {

using Handle = void*;

inline constexpr int any_source = -1;
inline constexpr int threads_take_turns = 2;

struct Api {
  platform::DynamicLibrary library = {"Open MPI", platform::open_mpi_files(),
                                      platform::DynamicLibrary::Scope::global};

  Handle world = library["ompi_mpi_comm_world"];
  Handle errors_return = library["ompi_mpi_errors_return"];
  Handle byte = library["ompi_mpi_byte"];
  Handle sum = library["ompi_mpi_op_sum"];
  Handle max = library["ompi_mpi_op_max"];

  int (*is_initialized)(int*) = library["MPI_Initialized"];
  int (*is_finalized)(int*) = library["MPI_Finalized"];
  int (*initialize)(int*, char***, int, int*) = library["MPI_Init_thread"];
  int (*finalize)() = library["MPI_Finalize"];
  int (*duplicate)(Handle, Handle*) = library["MPI_Comm_dup"];
  int (*set_error_handler)(Handle, Handle) = library["MPI_Comm_set_errhandler"];
  int (*get_size)(Handle, int*) = library["MPI_Comm_size"];
  int (*get_rank)(Handle, int*) = library["MPI_Comm_rank"];

  // The memory, its count and type; the peer and the tag, or the op; the communicator; the request.
  int (*start_send)(const void*, int, Handle, int, int, Handle, Handle*) = library["MPI_Isend"];
  int (*start_receive)(void*, int, Handle, int, int, Handle, Handle*) = library["MPI_Irecv"];
  int (*start_all_reduce)(const void*, void*, int, Handle, Handle, Handle,
                          Handle*) = library["MPI_Iallreduce"];
  int (*send)(const void*, int, Handle, int, int, Handle) = library["MPI_Send"];
  int (*all_reduce)(const void*, void*, int, Handle, Handle, Handle) = library["MPI_Allreduce"];

  int (*test)(Handle*, int*, void*) = library["MPI_Test"];
  int (*probe)(int, int, Handle, int*, void*) = library["MPI_Iprobe"];
};

}  // namespace plait::backend::mpi
