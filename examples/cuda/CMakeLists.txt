cmake_minimum_required(VERSION 3.25...3.31)
project(batchfit_cuda_example LANGUAGES CXX CUDA)

find_package(batchfit 0.1 REQUIRED)

add_executable(smooth smooth.cu)
target_compile_features(smooth PRIVATE cuda_std_20)
target_link_libraries(smooth PRIVATE batchfit::batchfit)
