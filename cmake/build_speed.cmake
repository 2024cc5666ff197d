# ccache and mold are used when they are installed. Include this before project().
find_program(CUBIND_CCACHE ccache)
if(CUBIND_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CUBIND_CCACHE}")
endif()
find_program(CUBIND_MOLD mold)
