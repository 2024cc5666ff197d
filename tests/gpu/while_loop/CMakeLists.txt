# A project of its own, which a test builds against a running daemon, so that building cubind needs
# no toolkit. CUBIND_BUILD_DIR holds cubind's bin and lib.
cmake_minimum_required(VERSION 3.22)
project(while_loop LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

set(root "${CMAKE_CURRENT_SOURCE_DIR}/../../..")
set(CUBIND_CUBIN "${CUBIND_BUILD_DIR}/bin/cubin")
include("${root}/cmake/cubind_embed.cmake")

add_executable(while-loop main.cc)
target_include_directories(while-loop PRIVATE "${root}" "${root}/client/include")
target_link_libraries(while-loop PRIVATE "${CUBIND_BUILD_DIR}/lib/libcubind.so" ${CMAKE_DL_LIBS})
target_link_options(while-loop PRIVATE LINKER:--allow-shlib-undefined)
cubind_embed(while-loop SOURCE "${root}/kernels/do_while.cu" ARCH sm_90 sm_100 sm_120 LINK cudadevrt)
