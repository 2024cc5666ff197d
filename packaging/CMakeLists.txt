# The component `cubind` is a plain install. Adding `dependencies` makes it run on a system that has
# none of cubind's libraries; the wheel and the tarball are both. Programs and libraries find each
# other as bin/ and lib/, wherever the install is moved, so those two folders cannot be renamed.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME cubind)

set(public cubind_client cubin)
set(private cubind cubind-worker client_core client_shim_preload client_shim_inject
    server_worker_preload ${CUBIND_ENGINE_LIBRARIES})
foreach(target IN LISTS public private ITEMS cubind-shim-client)
  list(APPEND built "\"$<TARGET_FILE:${target}>\"")
endforeach()
set_target_properties(${public} ${private} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib"
                      INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake reserves room for that path with empty entries, which mean the working folder.
if(NOT CMAKE_BUILD_RPATH)
  set_target_properties(${public} ${private} cubind-shim-client PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endif()
add_custom_target(cubind_installed)
add_dependencies(cubind_installed ${public} ${private} cubind-shim-client)
target_compile_features(cubind_client INTERFACE $<INSTALL_INTERFACE:cxx_std_17>)

install(TARGETS ${public} EXPORT cubind-targets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS ${private} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
# The shim starts this program from its own folder.
set_target_properties(cubind-shim-client PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS cubind-shim-client RUNTIME DESTINATION lib)
install(DIRECTORY ../client/include/cubind DESTINATION include)
install(DIRECTORY ../proto/cubind DESTINATION share/cubind/proto)
install(FILES ${CUBIND_FRAMEWORK_FILES} "${PROJECT_BINARY_DIR}/lib/cubind/frameworks/declared.py"
        DESTINATION lib/cubind/frameworks)
install(DIRECTORY ../frameworks/probes DESTINATION lib/cubind FILES_MATCHING PATTERN *.py)
install(FILES ../frameworks/sitecustomize.py DESTINATION lib/cubind/triton-hook)
install(FILES cubin.bash RENAME cubin DESTINATION share/bash-completion/completions)

write_basic_package_version_file(cubind-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT cubind-targets NAMESPACE cubind:: DESTINATION lib/cmake/cubind)
install(FILES cubind-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/cubind-config-version.cmake"
        ../cmake/cubind_embed.cmake DESTINATION lib/cmake/cubind)

set(CUBIND_OPENED_LIBRARIES "" CACHE STRING "Libraries to bundle that cubind opens, such as libcurl")
find_file(CUBIND_CLI11_HEADER CLI/CLI.hpp)
find_file(CUBIND_JSON_HEADER nlohmann/json.hpp)
list(JOIN built " " built)
install(CODE "
  execute_process(
    COMMAND python3 -B \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
            --built ${built} --opened ${CUBIND_OPENED_LIBRARIES} --compiled-in \"${CUBIND_CLI11_HEADER}\" \"${CUBIND_JSON_HEADER}\"
            \"${UTFCPP_INCLUDE_DIR}/utf8.h\"
    COMMAND_ERROR_IS_FATAL ANY)"
  COMPONENT dependencies EXCLUDE_FROM_ALL)
