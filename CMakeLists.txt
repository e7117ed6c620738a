cmake_minimum_required(VERSION 3.18)
project(longeron VERSION 0.1.0 LANGUAGES C)

option(LONGERON_TESTS "Build the tests, examples and benchmark programs" OFF)
option(LONGERON_CLIENT_ONLY "Build only liblongeron, which needs nothing but libc" OFF)
option(LONGERON_NO_SERVER "Build only liblongeron and liblongeron-reader" OFF)
option(LONGERON_ASSERTS "Check invariants and the ownership of threads, at some cost in speed" OFF)
option(LONGERON_WERROR "Treat warnings as errors" OFF)
set(LONGERON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(LONGERON_DEBUG_LEVEL 2 CACHE STRING "The compiler's -g level: 1 has only lines, and builds faster")
set(CMAKE_C_FLAGS_RELEASE "-O2 -g${LONGERON_DEBUG_LEVEL}")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# Frames and records in shared memory are read through several types.
add_compile_options(-fno-strict-aliasing -fno-semantic-interposition)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes)
if(LONGERON_ASSERTS)
  add_compile_definitions(LONGERON_ASSERTS)
endif()
if(LONGERON_WERROR)
  add_compile_options(-Werror)
endif()
if(LONGERON_SANITIZE)
  add_compile_options(-O1 -fsanitize=${LONGERON_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LONGERON_SANITIZE})
endif()

function(longeron_sources variable)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Each library comes shared and static: NAME_shared and NAME_static.
add_custom_target(libraries)
function(longeron_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OBJECTS;NEEDS")
  list(TRANSFORM arg_OBJECTS REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>")
  string(REPLACE "_" "-" file_name ${name})
  add_library(${name}_shared SHARED ${arg_OBJECTS})
  add_library(${name}_static STATIC ${arg_OBJECTS})
  foreach(library ${name}_shared ${name}_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME ${file_name}
                                                VERSION ${PROJECT_VERSION} SOVERSION 0)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PUBLIC Threads::Threads PRIVATE ${arg_NEEDS})
    add_dependencies(libraries ${library})
  endforeach()
  if(NOT LONGERON_SANITIZE) # Whose calls are left for the program to bring.
    target_link_options(${name}_shared PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

include(CheckSymbolExists)
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_symbol_exists(gettid unistd.h HAS_GLIBC_2_30)
if(NOT HAS_GLIBC_2_30)
  message(FATAL_ERROR "Longeron needs glibc 2.30 or later")
endif()

find_package(Threads REQUIRED)
longeron_sources(client_sources base wire shm client archive_client)
add_library(client_objects OBJECT ${client_sources})
target_include_directories(client_objects PUBLIC include src)
longeron_library(longeron OBJECTS client_objects)

# pip sets SKBUILD, and builds only the Python package: no command, and no HTTP server.
if(SKBUILD)
  include(python/system-packages.cmake)
  add_compile_definitions(LONGERON_NO_HTTP)
endif()

if(NOT LONGERON_CLIENT_ONLY)
  find_package(PkgConfig REQUIRED)
  # Each is the release that brought the newest thing in use: crc32_gzip_refl,
  # json_sprintf, crypto_pwhash_str_alg, enum MHD_Result, and curl_multi_wakeup.
  set(reader_needs libisal>=2.19 expat>=2.4 libzstd>=1.4 jansson>=2.11 libsodium>=1.0.15)
  pkg_check_modules(READER_DEPS REQUIRED IMPORTED_TARGET ${reader_needs})
  pkg_check_modules(CURL REQUIRED libcurl>=7.68) # For its headers. It is loaded when needed.

  longeron_sources(reader_sources store reader sbe)
  list(APPEND reader_sources ${PROJECT_SOURCE_DIR}/src/archive/mark_probe.c)
  add_library(reader_objects OBJECT ${reader_sources})
  target_include_directories(reader_objects PUBLIC include src PRIVATE ${CURL_INCLUDE_DIRS})
  target_link_libraries(reader_objects PUBLIC PkgConfig::READER_DEPS)
  # Each library holds those below it too, so a program links one.
  longeron_library(longeron_reader OBJECTS client_objects reader_objects
                                   NEEDS ${READER_DEPS_LINK_LIBRARIES} m ${CMAKE_DL_LIBS})
endif()

if(NOT LONGERON_CLIENT_ONLY AND NOT LONGERON_NO_SERVER)
  pkg_check_modules(SERVER_DEPS REQUIRED IMPORTED_TARGET ${reader_needs})
  longeron_sources(server_sources driver archive monitor server)
  if(SKBUILD)
    list(FILTER server_sources EXCLUDE REGEX "/src/monitor/(http|diagnosis)/[^/]*$")
  else()
    pkg_check_modules(HTTP REQUIRED libmicrohttpd>=0.9.71)
  endif()
  list(REMOVE_ITEM server_sources ${reader_sources})
  add_library(server_objects OBJECT ${server_sources})
  target_include_directories(server_objects PUBLIC include src PRIVATE ${HTTP_INCLUDE_DIRS})
  target_link_libraries(server_objects PUBLIC PkgConfig::SERVER_DEPS)
  # Pages are embedded by the assembler, where the compiler's list of dependencies does not reach.
  file(GLOB pages CONFIGURE_DEPENDS src/monitor/http/*.html)
  set_source_files_properties(src/monitor/http/http.c PROPERTIES OBJECT_DEPENDS "${pages}")
  longeron_library(longeron_server OBJECTS client_objects reader_objects server_objects
                                   NEEDS ${SERVER_DEPS_LINK_LIBRARIES} m ${CMAKE_DL_LIBS})
endif()

if(TARGET server_objects AND NOT SKBUILD)
  pkg_check_modules(TERMINAL REQUIRED IMPORTED_TARGET ncursesw>=5.9)
  longeron_sources(cli_sources cli)
  add_executable(longeron ${cli_sources})
  target_include_directories(longeron PRIVATE src)
  target_link_libraries(longeron PRIVATE longeron_server_static PkgConfig::SERVER_DEPS
                                         PkgConfig::TERMINAL)
endif()

# An interpreter cannot load a module that needs a sanitizer's runtime.
if(SKBUILD OR (LONGERON_TESTS AND NOT LONGERON_SANITIZE AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  add_subdirectory(packaging)
endif()

if(LONGERON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  file(GLOB bare_loops src/cli/bench/bare_*.c)
  add_library(bench_common OBJECT bench/client/flow.c src/cli/bench/timing.c ${bare_loops})
  target_include_directories(bench_common PUBLIC src include)
  add_executable(bench_client bench/client/main.c)
  target_link_libraries(bench_client PRIVATE bench_common longeron_static)
  add_executable(bench_floor bench/client/floor.c)
  target_link_libraries(bench_floor PRIVATE bench_common longeron_static)
  add_executable(bench_reading bench/client/reading.c)
  target_link_libraries(bench_reading PRIVATE bench_common longeron_reader_static
                                              PkgConfig::READER_DEPS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
    add_subdirectory(examples)
  endif()
endif()
