# The same sources are compiled once per instruction set; dispatch.c picks among them at run time.
add_library(primitives STATIC dispatch.c)
target_include_directories(primitives PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(primitives PUBLIC m)

function(add_instruction_set name)
  string(TOUPPER ${name} macro)
  add_library(primitives_${name} OBJECT primitives.c)
  target_compile_definitions(primitives_${name} PRIVATE INSTRUCTION_SET=${name} FOR_${macro})
  target_compile_options(primitives_${name} PRIVATE -ffp-contract=fast -Wall -Wextra ${ARGN})
  target_sources(primitives PRIVATE $<TARGET_OBJECTS:primitives_${name}>)
endfunction()

set(processor "${CMAKE_SYSTEM_PROCESSOR}")
if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()

add_instruction_set(portable)
if(processor MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx_vnni -mavx2 -mfma -mavxvnni -DFOR_AVX2)  # It differs only in the inner product.
  add_instruction_set(avx512_vnni -mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(processor MATCHES "^(aarch64|arm64)$")
  # Scheduling before register allocation makes GCC spill the tiles.
  add_instruction_set(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_instruction_set(neon_dot -march=armv8.2-a+dotprod)
endif()
