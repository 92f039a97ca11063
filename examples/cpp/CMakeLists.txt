cmake_minimum_required(VERSION 3.22...3.31)
project(batchfit_example LANGUAGES CXX)

find_package(batchfit 0.1 REQUIRED)

add_executable(example main.cpp)
target_link_libraries(example PRIVATE batchfit::batchfit)

add_executable(service service.cpp)
target_link_libraries(service PRIVATE batchfit::batchfit)
