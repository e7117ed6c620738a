# Names everything that is missing at once, since pip's user may have seen no other instructions.
set(missing)
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing pkg-config)
endif()
set(modules libisal expat libzstd jansson libsodium libcurl)
set(packages libisal-dev libexpat1-dev libzstd-dev libjansson-dev libsodium-dev
             libcurl4-openssl-dev)
foreach(module package IN ZIP_LISTS modules packages)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${module} QUIET ${module})
  endif()
  if(NOT ${module}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  list(APPEND missing python3-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Longeron needs system packages that are missing. On Debian or Ubuntu, run\n"
                      "  sudo apt-get install ${missing}\n"
                      "and elsewhere install their equivalents. Then run pip again.")
endif()
