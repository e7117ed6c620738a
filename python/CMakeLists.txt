# The extension module. pip builds it through pyproject.toml. A build with tests has the whole
# package in its python/ directory too, for PYTHONPATH.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
set(package ${CMAKE_CURRENT_BINARY_DIR}/longeron)
add_library(python_package MODULE ${sources})
set_target_properties(python_package PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                                LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(python_package PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(python_package PRIVATE Python::Module longeron_server_static)
# Another module in the process may hold another release of the library.
target_link_options(python_package PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS python_package LIBRARY DESTINATION longeron)
  return()
endif()
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS longeron/*.py)
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
