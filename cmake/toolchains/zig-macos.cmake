# macOS on Apple silicon from Linux, with the compiler and system headers that Zig carries.
# ZIG in the environment is the `zig` program.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(target -target aarch64-macos.13.3)
set(CMAKE_C_COMPILER "$ENV{ZIG}" cc ${target})
set(CMAKE_CXX_COMPILER "$ENV{ZIG}" c++ ${target})
# CMake insists on this tool, though only shared libraries need it.
set(CMAKE_INSTALL_NAME_TOOL /bin/false)
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "\"$ENV{ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
include("${CMAKE_CURRENT_LIST_DIR}/debian-sources.cmake")
