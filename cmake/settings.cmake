# Compiler settings for every target, and the function that makes a folder into a library.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections
                    $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>  # GCC 12 misjudges std::string.
                    $<$<BOOL:${CUBIND_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed LINKER:--gc-sections)

include(CheckLinkerFlag)
if(CUBIND_MOLD)
  check_linker_flag(CXX -fuse-ld=mold CUBIND_MOLD_WORKS)
  if(CUBIND_MOLD_WORKS)
    add_link_options(-fuse-ld=mold)
  endif()
endif()

if(CUBIND_SANITIZE)
  add_compile_options(-fsanitize=${CUBIND_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${CUBIND_SANITIZE})
  if(CUBIND_SANITIZE STREQUAL "thread")
    # With this macro, Protobuf's headers give map fields another layout than its library has.
    add_compile_options(-U__SANITIZE_THREAD__)
  endif()
endif()

# cubind_library(DEPENDENCY...) builds the current folder's sources, main.cc aside. The target is
# named after the folder: server/store becomes server_store.
function(cubind_library)
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REPLACE "/" "_" name "${name}")
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
