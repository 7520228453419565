set(binding binding/bindings.cpp binding/network.cpp binding/probe.cpp binding/subject.cpp)
pybind11_add_module(_engine MODULE NO_EXTRAS ${binding})
target_link_libraries(_engine PRIVATE hookproof_campaign nlohmann_json::nlohmann_json)
# Without NDEBUG, pybind11 checks that the GIL is held each time that an object is copied.
target_compile_definitions(_engine PRIVATE NDEBUG)

if(NOT SKBUILD)
  target_precompile_headers(_engine PRIVATE <pybind11/pybind11.h> <pybind11/stl.h>)
  configure_file(launch.py.in launch.py @ONLY)
  # The same module for a second Python, which ci/matrix needs for an old release of Paddle.
  if(HOOKPROOF_OTHER_PYTHON)
    execute_process(COMMAND ${HOOKPROOF_OTHER_PYTHON} -c
      "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=';', end='')"
      OUTPUT_VARIABLE answers COMMAND_ERROR_IS_FATAL ANY)
    list(POP_FRONT answers headers suffix)
    add_library(other_engine MODULE EXCLUDE_FROM_ALL ${binding})
    target_include_directories(other_engine SYSTEM BEFORE PRIVATE ${headers})
    target_link_libraries(other_engine PRIVATE hookproof_campaign nlohmann_json::nlohmann_json pybind11::pybind11_headers)
    target_compile_options(other_engine PRIVATE -fvisibility=hidden)
    set_target_properties(other_engine PROPERTIES PREFIX "" OUTPUT_NAME _engine SUFFIX ${suffix})
  endif()
  return()
endif()

set_target_properties(_engine PROPERTIES UNITY_BUILD ON)
# The wheel must load on machines that lack the build environment's libraries.
target_link_options(_engine PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL -s)
set_target_properties(_engine PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS _engine DESTINATION hookproof)
# conda's compiler adds its own library folder to the RPATH, so reset that after installing.
install(CODE [[file(RPATH_SET NEW_RPATH "$ORIGIN"
  FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/hookproof/$<TARGET_FILE_NAME:_engine>")]])
install(DIRECTORY ${PROJECT_SOURCE_DIR}/corpus/known DESTINATION hookproof)
# The virtual device is compiled on first use, against whichever torch the user has.
install(DIRECTORY ../virtual_device/ DESTINATION hookproof/device FILES_MATCHING PATTERN *.h PATTERN *.cpp PATTERN *_test.cpp EXCLUDE)
get_target_property(rapidcheck_type rapidcheck TYPE)
if(rapidcheck_type STREQUAL SHARED_LIBRARY)
  install(IMPORTED_RUNTIME_ARTIFACTS rapidcheck DESTINATION hookproof)
endif()
