cmake_minimum_required(VERSION 3.20)
project(stapes LANGUAGES C)

option(STAPES_SANITIZE "Build with AddressSanitizer, UBSan and Cython's bounds checks" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(bounds_check False)
if(STAPES_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g -O1)
  add_link_options(-fsanitize=address,undefined)
  set(bounds_check True)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
if(SKBUILD_SOABI)
  set(Python_SOABI "${SKBUILD_SOABI}")  # In a cross build the interpreter reports the wrong machine.
endif()
add_subdirectory(csrc)

function(add_extension package name)
  string(REPLACE "/" "_" target "${package}/${name}")
  python_add_library(${target} MODULE WITH_SOABI "${PROJECT_BINARY_DIR}/${package}/${name}.c")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${package}")
  target_link_libraries(${target} PRIVATE primitives)
  install(TARGETS ${target} DESTINATION "${package}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${package}")
endfunction()

# Cython's support code for memoryviews is three quarters of a module, so all modules share one copy.
add_custom_command(
  OUTPUT stapes/_cython.c
  COMMAND Python::Interpreter -m cython -3 --generate-shared stapes/_cython.c
  VERBATIM)
add_extension(stapes _cython)

# Every .pyx under src/ becomes an extension module in the same place.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/*.pyx)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH package)
  cmake_path(GET module STEM name)
  set(generated "${PROJECT_BINARY_DIR}/${package}/${name}.c")
  add_custom_command(
    OUTPUT "${generated}"
    COMMAND Python::Interpreter -m cython -3 --depfile --shared stapes._cython -I "${PROJECT_SOURCE_DIR}/src"
            -X boundscheck=${bounds_check},wraparound=False,cdivision=True,initializedcheck=False
            -X auto_pickle=False,binding=False
            "${PROJECT_SOURCE_DIR}/src/${module}" -o "${generated}"
    DEPENDS "src/${module}"
    DEPFILE "${generated}.dep"
    VERBATIM)
  add_extension(${package} ${name})
endforeach()
