cmake_minimum_required(VERSION 3.25...3.31)
project(batchfit_cuda_example LANGUAGES CXX CUDA)

find_package(batchfit 0.1 REQUIRED)

add_executable(smooth smooth.cu)
# CMake knows cuda_std_20 only from 3.25.2, which Debian 12 does not have.
target_compile_options(smooth PRIVATE -std=c++20)
target_link_libraries(smooth PRIVATE batchfit::batchfit)
