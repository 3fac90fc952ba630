/* NVIDIA's headers take every compiler like GCC to come with glibc, and ask for its version. */
#define __GNUC_PREREQ(major, minor) 0
#define __THROW
