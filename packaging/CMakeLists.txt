# What `make install` installs and `make package` packs. Every installed file finds the others by
# relative paths, so one build serves any prefix and the tarball can be unpacked anywhere.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A library has one name, whether it comes from find_package or from FetchContent.
set(libraries)
macro(longeron_export target name)
  if(TARGET ${target})
    list(APPEND libraries ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    add_library(longeron::${name} ALIAS ${target})
  endif()
endmacro()
longeron_export(longeron_shared client)
longeron_export(longeron_static client_static)
longeron_export(longeron_reader_shared reader)
longeron_export(longeron_reader_static reader_static)
longeron_export(longeron_server_shared server)
longeron_export(longeron_server_static server_static)

# A project that embeds this one installs and packs what it chooses.
if(NOT CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  return()
endif()

install(TARGETS ${libraries} EXPORT longeron INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/longeron TYPE INCLUDE)

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/longeron)
write_basic_package_version_file(longeron-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT longeron NAMESPACE longeron:: FILE longeron-targets.cmake DESTINATION ${cmake_dir})
install(FILES longeron-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/longeron-config-version.cmake
        DESTINATION ${cmake_dir})

function(longeron_pkg_config name description private_libraries)
  set(directory ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH to_headers ${directory} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
longeron_pkg_config(longeron "Client for Longeron and Aeron drivers and archives" "")

if(LONGERON_CLIENT_ONLY)
  return()
endif()

# Named as flags, not as required packages, which users of the shared library would need too.
list(JOIN READER_DEPS_LDFLAGS " " reader_flags)
longeron_pkg_config(longeron-reader "Reads Longeron's and Aeron's recordings, merged by time"
                    "${reader_flags} -lm -ldl")

if(LONGERON_NO_SERVER)
  return()
endif()

list(JOIN SERVER_DEPS_LDFLAGS " " server_flags)
longeron_pkg_config(longeron-server "Longeron's media driver and archive, embedded in a program"
                    "${server_flags} -lm -ldl")

install(TARGETS longeron)

# The program writes these from its own tables, so a build for another processor goes without.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT longeron.1 longeron.bash DEPENDS longeron
                     COMMAND longeron manual > longeron.1
                     COMMAND longeron completion > longeron.bash)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/longeron.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/longeron.bash RENAME longeron
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  set(written longeron.1 longeron.bash)
endif()
add_custom_target(installable ALL DEPENDS longeron libraries ${written})

install(FILES systemd/longeron.service DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME longeron.conf)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
        USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "Longeron maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "message transport and recorder, compatible with Aeron")
set(CPACK_PACKAGE_DESCRIPTION "One binary that is both an Aeron media driver and an Aeron Archive,
with no JVM, and the C libraries to use it or embed it.")
set(CPACK_PACKAGE_FILE_NAME longeron-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Loaded only by `serve --http`, and for etcd and S3.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libmicrohttpd12, libcurl4, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst
                                       ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm
                                       ${CMAKE_CURRENT_SOURCE_DIR}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
