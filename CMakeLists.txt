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
add_subdirectory(csrc)

# Every .pyx under src/ becomes an extension module in the same place.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/*.pyx)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH package)
  cmake_path(GET module STEM name)
  string(REPLACE "/" "_" target "${package}/${name}")
  set(generated "${PROJECT_BINARY_DIR}/${target}.c")
  add_custom_command(
    OUTPUT "${generated}"
    COMMAND Python::Interpreter -m cython -3 --depfile -I "${PROJECT_SOURCE_DIR}/src"
            -X boundscheck=${bounds_check},wraparound=False,cdivision=True,initializedcheck=False
            -X auto_pickle=False,binding=False
            "${PROJECT_SOURCE_DIR}/src/${module}" -o "${generated}"
    DEPENDS "src/${module}"
    DEPFILE "${generated}.dep"
    VERBATIM)
  python_add_library(${target} MODULE WITH_SOABI "${generated}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${package}")
  target_link_libraries(${target} PRIVATE primitives)
  install(TARGETS ${target} DESTINATION "${package}")
endforeach()
