# The linker sends each call that wrappers.c names through it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS wrappers.c)
file(READ wrappers.c text)
string(REGEX MATCHALL "\nFALLIBLE\\([a-z_0-9]+" options "${text}")
list(TRANSFORM options REPLACE "\nFALLIBLE\\(" "-Wl,--wrap=")
target_link_options(system_faults_each_call PRIVATE ${options})
