# What differs between Linux and Windows. The producer's own project includes this too.
include_guard()
get_filename_component(SONO_OS_FOLDER ${CMAKE_CURRENT_LIST_DIR}/../base/os ABSOLUTE)

if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/windows/flags.cmake)
else()
  find_package(Threads REQUIRED)
  set(SONO_SYSTEM_LIBRARIES Threads::Threads rt m ${CMAKE_DL_LIBS})
endif()

# Keeps this system's files of base/os in a list of sources. base/os/shared is for both.
function(sono_for_this_system list)
  if(WIN32)
    list(FILTER ${list} EXCLUDE REGEX "/base/os/(program/)?[^/]*$")
  else()
    list(FILTER ${list} EXCLUDE REGEX "/base/os/windows/")
  endif()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# The named files of base/os, for a program or library that does not link the core. On Windows they
# need the few others that are added here.
function(sono_system_sources out)
  set(names ${ARGN})
  if(WIN32)
    list(APPEND names file.c libc.c path.c process.c system.c)
    list(REMOVE_DUPLICATES names)
    list(TRANSFORM names PREPEND windows/)
  endif()
  list(TRANSFORM names PREPEND ${SONO_OS_FOLDER}/)
  set(${out} ${names} PARENT_SCOPE)
endfunction()

# Lets a program's main take its arguments as UTF-8.
function(sono_program target)
  if(WIN32)
    target_sources(${target} PRIVATE ${SONO_OS_FOLDER}/windows/program/main.c)
    target_link_options(${target} PRIVATE -municode)
  endif()
endfunction()
