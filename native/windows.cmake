# The kernels use vector extensions of GCC and Clang, which Microsoft's compiler lacks. So Windows
# builds with the Clang in Zig, which pip installs for the build, and needs no other compiler.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)
if(NOT ZIG)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import ziglang; print(ziglang.__path__[0], end='')"
    OUTPUT_VARIABLE folder COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${folder}/zig.exe" ZIG)
endif()

# Naming the target keeps Zig from tuning the code for the processor that builds it.
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target x86_64-windows-gnu)
set(CMAKE_AR ${ZIG})
set(CMAKE_RC_COMPILER ${ZIG})
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
