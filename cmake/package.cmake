# Read by cpack. Only the optional module needs MPI, so the package suggests it and does not need it.
find_program(shlibdeps dpkg-shlibdeps REQUIRED)
set(SHLIBDEPS_EXECUTABLE ${shlibdeps} -xlibopenmpi3 -xlibopenmpi3t64 -xlibopenmpi40 -xlibmpich12)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin | mpich")
