pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Every *_test.c is a program. The other sources in these folders are helpers that any may use.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.c unit/*.c sim/*.c system/*.c)
set(tests ${sources})
list(FILTER tests INCLUDE REGEX "_test\\.c$")
list(FILTER sources EXCLUDE REGEX "_test\\.c$|/sim/system/")

add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC longeron_server_static PkgConfig::SERVER_DEPS
                                          PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC RELEASED_DIR="${CMAKE_CURRENT_SOURCE_DIR}/released")
# cmocka's assertions convert every value to one integer type, and most tests ignore `state`.
target_compile_options(test_support PUBLIC -Wno-conversion -Wno-sign-conversion
                                           -Wno-unused-parameter)

foreach(source ${tests})
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
  string(REGEX REPLACE "_test\\.c$" "" name ${name})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT
                       "LONGERON_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()

# Programs that the Python tests drive.
file(GLOB_RECURSE peers CONFIGURE_DEPENDS harness/*_peer.c interop/*_peer.c)
foreach(source ${peers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

add_subdirectory(fuzz)
add_subdirectory(sim/system)
add_subdirectory(system/faults)
