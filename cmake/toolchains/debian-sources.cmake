# A cross build must not see this system's libraries. It is given their sources instead, which
# scripts/gather-sources.sh has put in build/sources.
set(CMAKE_FIND_ROOT_PATH "${CMAKE_BINARY_DIR}/no-libraries")
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
foreach(name CLI11 FMT GOOGLETEST NLOHMANN_JSON PCRE2)
  set(FETCHCONTENT_SOURCE_DIR_${name} "${CMAKE_CURRENT_LIST_DIR}/../../build/sources/${name}")
endforeach()
