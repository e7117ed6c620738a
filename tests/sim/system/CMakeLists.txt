# No other test may link these, since they stand in for the C library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
target_sources(sim_system_promises PRIVATE ${sources})

# The linker sends each call that these name in REPLACE to the simulation.
file(GLOB replacers CONFIGURE_DEPENDS machine/*.c tier.c pair/ledger.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${replacers})
foreach(source ${replacers})
  file(READ ${source} text)
  string(REGEX MATCHALL "\nREPLACE\\([a-z_0-9]+" options "${text}")
  list(TRANSFORM options REPLACE "\nREPLACE\\(" "-Wl,--wrap=")
  target_link_options(sim_system_promises PRIVATE ${options})
endforeach()
# Each seed is a forked process, and would otherwise bind every call anew.
target_link_options(sim_system_promises PRIVATE -Wl,-z,now)
