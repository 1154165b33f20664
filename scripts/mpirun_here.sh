#!/usr/bin/env bash
# Open MPI's mpirun, for tests and benchmarks: on this machine alone, for any user and any cores.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
# Otherwise it wants ssh, even to start nothing with it.
export OMPI_MCA_plm=isolated
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
exec mpirun --oversubscribe "$@"
