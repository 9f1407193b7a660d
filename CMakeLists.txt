cmake_minimum_required(VERSION 3.26)
if(CMAKE_HOST_WIN32 AND NOT DEFINED CMAKE_TOOLCHAIN_FILE)
  set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/native/windows.cmake)
endif()
project(eigenpack LANGUAGES CXX)

option(EIGENPACK_SANITIZE "Build with AddressSanitizer" OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-fno-math-errno -fno-trapping-math -ffp-contract=fast)
if(EIGENPACK_SANITIZE)
  add_compile_options(-fsanitize=address -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=address)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB drivers CONFIGURE_DEPENDS native/*.cpp)
# From Python 3.12 on, one build serves every later version.
nanobind_add_module(_native STABLE_ABI NOMINSIZE ${drivers})
target_compile_options(_native PRIVATE -Wall -Wextra)
target_link_libraries(_native PRIVATE Threads::Threads)

# The kernels are compiled once for each instruction set; native/dispatch.cpp chooses at run time.
function(add_kernels name header)
  add_library(${name} OBJECT native/kernels/table.cpp)
  target_compile_definitions(${name} PRIVATE
    TABLE=${name}_kernels TABLE_NAME="${name}" SIMD_HEADER="../simd/${header}.h")
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(_native PRIVATE ${name})
endfunction()

add_kernels(portable portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  add_kernels(avx2 avx2 -mavx2 -mfma)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavxvnni HAS_AVX_VNNI)  # GCC has it from 11, and Clang from 12.
  if(HAS_AVX_VNNI)
    add_kernels(avx2vnni avx2 -mavx2 -mfma -mavxvnni)
    set_source_files_properties(native/dispatch.cpp PROPERTIES COMPILE_DEFINITIONS HAS_AVX_VNNI)
  endif()
  add_kernels(avx512 avx512 ${avx512})
  add_kernels(avx512vnni avx512 ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon neon)
endif()

install(TARGETS _native LIBRARY DESTINATION eigenpack/_kernels)
