cmake_minimum_required(VERSION 3.22...3.31)
project(batchfit_libtorch_example LANGUAGES CXX)

find_package(batchfit 0.1 REQUIRED)

# TORCH_ROOT is an unpacked LibTorch, or the `torch` folder of PyTorch's wheel. A CUDA build's own
# CMake package needs the whole toolkit, which work on the CPU does not.
find_path(TORCH_INCLUDE ATen/ATen.h HINTS ${TORCH_ROOT}/include REQUIRED)
find_library(TORCH_CPU torch_cpu HINTS ${TORCH_ROOT}/lib REQUIRED)
find_library(TORCH_C10 c10 HINTS ${TORCH_ROOT}/lib REQUIRED)

add_executable(train train.cpp)
target_include_directories(train SYSTEM PRIVATE ${TORCH_INCLUDE} ${TORCH_INCLUDE}/torch/csrc/api/include)
target_link_libraries(train PRIVATE batchfit::batchfit ${TORCH_CPU} ${TORCH_C10})
