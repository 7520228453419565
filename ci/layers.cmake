# Each folder of C++ is a library of its own, called a layer, and may use only the layers that it names.

# The standard headers and those of a program take most of a small file's compile time, so they are
# compiled once for each level of optimization. Cold code is not built with -O0, because the linker
# could then give the engine that code's slow copies of templates.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
foreach(heat hot cold)
  add_library(hookproof_${heat}_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(hookproof_${heat}_headers PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <iostream> <map> <memory> <set> <sstream> <variant>
    model/program/failure.h model/program/rules.h model/program/trace.h)
  target_include_directories(hookproof_${heat}_headers PRIVATE . model/include)
endforeach()
target_compile_options(hookproof_cold_headers PRIVATE -O1)

# add_layer(FOLDER [COLD | TORCH] [USES layers...] [LINKS targets...] [EMBEDS files...])
# Makes the target hookproof_NAME from the folder's sources, where NAME is the last part of FOLDER.
# An embedded file `a.b` becomes the string a_b in the header "a.b.h". ci/check_layers.py reads these
# calls to check the includes too.
function(add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD;TORCH" "" "USES;LINKS;EMBEDS")
  cmake_path(GET folder FILENAME name)
  set(target hookproof_${name})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "_test[.]cpp$")
  list(TRANSFORM arg_USES PREPEND hookproof_)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  # Most of a file's time goes to templates that the layer's other files need too. So an install
  # compiles each layer as one unit, and its files must not give one name to two local things.
  if(SKBUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  if(arg_TORCH)
    use_torch_headers(${target})
  elseif(arg_COLD)
    target_compile_options(${target} PRIVATE -O1)
    target_precompile_headers(${target} REUSE_FROM hookproof_cold_headers)
  else()
    target_precompile_headers(${target} REUSE_FROM hookproof_hot_headers)
  endif()

  foreach(file IN LISTS arg_EMBEDS)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(READ ${folder}/${file} text)
    string(MAKE_C_IDENTIFIER ${file} symbol)
    file(CONFIGURE OUTPUT ${folder}/${file}.h @ONLY
      CONTENT "inline constexpr const char* ${symbol} = R\"embedded(@text@)embedded\";\n")
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  endforeach()

  # Linking the whole layer with nothing but what it names fails if it calls anything else.
  if(BUILD_TESTING AND NOT HOOKPROOF_SANITIZE)
    add_library(${target}_alone MODULE ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(${target}_alone PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${target}>)
    target_link_options(${target}_alone PRIVATE LINKER:--no-undefined)
  endif()
endfunction()
