# Installs the finished build in CUBIND_PREBUILT and compiles nothing, so that one build gives the
# tarball, the wheel and the tests the same files.
if(NOT IS_ABSOLUTE "${CUBIND_PREBUILT}" OR NOT EXISTS "${CUBIND_PREBUILT}/cmake_install.cmake")
  message(FATAL_ERROR "CUBIND_PREBUILT must be the absolute path of a build folder of cubind, "
                      "not '${CUBIND_PREBUILT}'")
endif()
# That build's own configuration counts, whichever one the installer names.
install(CODE "unset(CMAKE_INSTALL_CONFIG_NAME)\nset(BUILD_TYPE \"\")" ALL_COMPONENTS)
install(SCRIPT "${CUBIND_PREBUILT}/cmake_install.cmake" ALL_COMPONENTS)
