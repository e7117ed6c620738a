# find_package(longeron) gives longeron::client, ::reader and ::server, and a _static twin of each.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/longeron-targets.cmake")
