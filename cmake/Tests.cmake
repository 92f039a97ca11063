include(GoogleTest)

batchfit_glob(test_sources tests/cpp tests/fuzz)
add_executable(batchfit_tests ${test_sources})
batchfit_configure_target(batchfit_tests)
target_link_libraries(batchfit_tests PRIVATE
  batchfit GTest::gmock GTest::gtest_main rapidcheck_gtest)
# Optimizing GoogleTest's and RapidCheck's templates takes longer than running them.
target_compile_options(batchfit_tests PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)

gtest_discover_tests(batchfit_tests
  DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 300)

# The tests that use threads, alone, so that ThreadSanitizer needs no second build of the others.
if(BATCHFIT_SANITIZE_THREADS)
  add_executable(batchfit_concurrency_tests tests/cpp/concurrency_test.cpp)
  batchfit_configure_target(batchfit_concurrency_tests)
  target_link_libraries(batchfit_concurrency_tests PRIVATE batchfit GTest::gmock GTest::gtest_main)
endif()

# Gives clang-tidy the examples' flags. tests/packaging builds and runs them as a user would.
batchfit_glob(example_sources examples/cpp)
add_library(batchfit_example OBJECT EXCLUDE_FROM_ALL ${example_sources})
batchfit_configure_target(batchfit_example)
set_target_properties(batchfit_example PROPERTIES UNITY_BUILD OFF)
target_link_libraries(batchfit_example PRIVATE batchfit)
