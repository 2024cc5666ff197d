# cubind_embed(<target> SOURCE <file.cu> ARCH <arch>... [HEADER <name.h>]
#              [INCLUDE <folder>...] [DEFINE <NAME[=VALUE]>...] [NAME_EXPRESSION <expression>...]
#              [LINK <file>|cudadevrt...] [DRIVER <version>] [TOOLKIT <version>]
#              [OPTIONS <NVRTC option>...])
#
# Lets <target> include <name.h>, which holds SOURCE as a fatbin. The name defaults to the source's,
# with `.h` for its extension. CUBIND_CUBIN is the `cubin` program to use, if not the one on PATH.
#
# Every build asks cubind, which answers from its cache, and the header is replaced only when it
# differs. A list of dependencies would miss what the cache does not: a new header that shadows an
# old one, an edit that keeps the file's time, a toolkit upgraded in place.
include_guard(GLOBAL)

function(cubind_embed target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;HEADER;DRIVER;TOOLKIT"
                        "ARCH;INCLUDE;DEFINE;NAME_EXPRESSION;LINK;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "cubind_embed does not take: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_SOURCE OR NOT arg_ARCH)
    message(FATAL_ERROR "cubind_embed needs a SOURCE and an ARCH, such as ARCH 8.0 9.0+PTX")
  endif()
  if(NOT CUBIND_CUBIN AND TARGET cubin)
    set(CUBIND_CUBIN cubin)
  elseif(NOT CUBIND_CUBIN)
    find_program(CUBIND_CUBIN cubin DOC "cubind's command-line client" REQUIRED)
  endif()
  if(NOT arg_HEADER)
    cmake_path(GET arg_SOURCE STEM LAST_ONLY stem)
    set(arg_HEADER "${stem}.h")
  endif()

  string(MAKE_C_IDENTIFIER "cubind_embed_${target}_${arg_HEADER}" step)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/cubind_embed/${target}")
  set(header "${folder}/include/${arg_HEADER}")
  # It has the header's name, because the array is named after the file.
  set(fresh "${folder}/fresh/${arg_HEADER}")
  foreach(file "${header}" "${fresh}")
    cmake_path(GET file PARENT_PATH parent)
    list(APPEND parents "${parent}")
  endforeach()

  list(JOIN arg_ARCH "," archs)
  set(flags --format header --arch "${archs}" -o "${fresh}")
  set(keywords INCLUDE DEFINE NAME_EXPRESSION LINK DRIVER TOOLKIT)
  set(spellings -I -D --name-expression --link --driver --toolkit)
  foreach(keyword spelling IN ZIP_LISTS keywords spellings)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND flags "${spelling}" "${value}")
    endforeach()
  endforeach()
  if(arg_OPTIONS)
    list(APPEND flags -- ${arg_OPTIONS})
  endif()

  add_custom_target(${step}
    COMMAND "${CMAKE_COMMAND}" -E make_directory ${parents}
    COMMAND "${CUBIND_CUBIN}" compile "${arg_SOURCE}" ${flags}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${fresh}" "${header}"
    BYPRODUCTS "${header}" "${fresh}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Checking ${arg_HEADER} against ${arg_SOURCE}"
    VERBATIM)
  add_dependencies(${target} ${step})
  target_include_directories(${target} PRIVATE "${folder}/include")
endfunction()
