# A wheel holds the module and the command, and nothing for C++ users.
if(SKBUILD)
  install(TARGETS batchfit_python DESTINATION batchfit)
  install(TARGETS batchfit_cli DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  batchfit_install_manual("${SKBUILD_DATA_DIR}/share" "${SKBUILD_DATA_DIR}/share/man")
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/batchfit")

install(TARGETS batchfit EXPORT batchfit-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/batchfit TYPE INCLUDE)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/batchfit" COMPONENT command)
if(BATCHFIT_BUILD_CLI)
  install(TARGETS batchfit_cli COMPONENT command)
  batchfit_install_manual("${CMAKE_INSTALL_DATAROOTDIR}" "${CMAKE_INSTALL_MANDIR}")
endif()

# Users of the static library link PCRE2 too. A fetched one goes where it cannot shadow another.
set(bundled_pcre2 "")
if(PCRE2_sources)
  set(bundle_dir "${CMAKE_INSTALL_LIBDIR}/batchfit")
  set(bundled_name "${CMAKE_STATIC_LIBRARY_PREFIX}pcre2-8${CMAKE_STATIC_LIBRARY_SUFFIX}")
  set(bundled_pcre2 "${bundle_dir}/${bundled_name}")
  install(FILES $<TARGET_FILE:pcre2-8-static> DESTINATION "${bundle_dir}" RENAME "${bundled_name}")
endif()

configure_package_config_file(cmake/batchfit-config.cmake.in batchfit-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS bundled_pcre2)
write_basic_package_version_file(batchfit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT batchfit-targets NAMESPACE batchfit:: DESTINATION "${package_dir}")
install(FILES
  "${PROJECT_BINARY_DIR}/batchfit-config.cmake"
  "${PROJECT_BINARY_DIR}/batchfit-config-version.cmake"
  DESTINATION "${package_dir}")
