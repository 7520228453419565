find_package(Threads REQUIRED)
if(Python_FOUND)
  find_package(pybind11 CONFIG ${required_if_strict})
endif()

add_layer(engine/subject USES program)
add_layer(engine/generate USES text LINKS rapidcheck)
add_layer(engine/run USES subject chain oracles generate)
add_layer(engine/worker USES run)
add_layer(engine/shrink USES text LINKS rapidcheck)
add_layer(engine/search USES worker shrink)
add_layer(report COLD USES search LINKS nlohmann_json::nlohmann_json)
add_layer(export COLD USES report LINKS nlohmann_json::nlohmann_json)
add_layer(command COLD USES export LINKS CLI11::CLI11 Threads::Threads)
target_include_directories(hookproof_subject PUBLIC include)
set_source_files_properties(command/options.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_VERSION="${PROJECT_VERSION}")

# What a user's adapter links. It offers the public headers only.
add_library(hookproof_entry STATIC main/run.cpp)
target_link_libraries(hookproof_entry PUBLIC hookproof_campaign)
add_library(hookproof_adapter INTERFACE)
add_library(hookproof::adapter ALIAS hookproof_adapter)
target_compile_features(hookproof_adapter INTERFACE cxx_std_20)
target_include_directories(hookproof_adapter INTERFACE include ../model/include)
target_link_libraries(hookproof_adapter INTERFACE $<LINK_ONLY:hookproof_entry>)

if(pybind11_FOUND)
  add_subdirectory(python)
endif()
if(NOT TARGET hookchain)
  return()
endif()

# The allocator interface that counts its memory came in LibTorch 2.9.
if(Torch_VERSION VERSION_GREATER_EQUAL 2.9)
  add_subdirectory(virtual_device)
  set(virtual_library $<TARGET_FILE:hookproof_virtual>)
endif()

# A subject never uses the reference or an oracle.
add_layer(subjects/torch_common TORCH USES subject text LINKS hookchain ${CMAKE_DL_LIBS})
add_layer(subjects/network TORCH USES torch_common LINKS hookchain)
set_source_files_properties(subjects/torch_common/device.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_VIRTUAL_LIBRARY="${virtual_library}")
if(TARGET hookproof_virtual)
  add_dependencies(hookproof_torch_common hookproof_virtual)
endif()

# What a user's network links.
add_library(hookproof_for_networks INTERFACE)
add_library(hookproof::network ALIAS hookproof_for_networks)
target_link_libraries(hookproof_for_networks
  INTERFACE hookproof_adapter hookchain $<LINK_ONLY:hookproof_network>)
if(NOT whole)
  return()
endif()

add_layer(subjects/seeded USES subject)
add_layer(subjects/hookchain TORCH USES network LINKS hookchain EMBEDS export.template)
add_layer(subjects/libtorch TORCH USES torch_common LINKS hookchain)
add_layer(subjects/seeded_torch TORCH USES hookchain LINKS hookchain)
set(subjects hookproof_seeded hookproof_hookchain hookproof_libtorch hookproof_seeded_torch)
set_source_files_properties(subjects/hookchain/subject.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKCHAIN_VERSION="${PROJECT_VERSION}")
set_source_files_properties(subjects/libtorch/subject.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_KNOWN="${PROJECT_SOURCE_DIR}/corpus/known")

add_executable(hookproof main/main.cpp)
target_link_libraries(hookproof PRIVATE hookproof_campaign ${subjects})
set_target_properties(hookproof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(pybind11_FOUND)
  add_dependencies(hookproof _engine)
  set(built_python ${Python_EXECUTABLE})
else()
  message(STATUS "Python or pybind11 is missing, so this build has no Python subjects")
endif()
target_compile_definitions(hookproof PRIVATE HOOKPROOF_BUILT_PYTHON="${built_python}"
  HOOKPROOF_PYTHON_LAUNCHER="${CMAKE_CURRENT_BINARY_DIR}/python/launch.py")

# For ci/coverage: the command, with its own counted copy of hookchain's chain.
get_target_property(chain hookchain CHAIN_SOURCES)
add_executable(hookproof_measured EXCLUDE_FROM_ALL main/main.cpp ${chain})
target_link_libraries(hookproof_measured PRIVATE hookproof_campaign ${subjects})
target_compile_definitions(hookproof_measured PRIVATE $<TARGET_PROPERTY:hookproof,COMPILE_DEFINITIONS>)
target_include_directories(hookproof_measured PRIVATE ../impl/include)
target_compile_options(hookproof_measured PRIVATE -fprofile-instr-generate -fprofile-continuous -fcoverage-mapping)
target_link_options(hookproof_measured PRIVATE -fprofile-instr-generate)

if(BUILD_TESTING)
  add_library(hookproof_test_findings STATIC report/findings_test.cpp)
  target_link_libraries(hookproof_test_findings PUBLIC hookproof_command PRIVATE GTest::gtest)
  target_compile_definitions(hookproof_test_findings PRIVATE
    HOOKPROOF_ROOT="${PROJECT_SOURCE_DIR}" HOOKPROOF_BINARY="${PROJECT_BINARY_DIR}/hookproof")
  file(GLOB tests CONFIGURE_DEPENDS engine/*/*_test.cpp export/*_test.cpp subjects/seeded/*_test.cpp)
  add_unit_tests(engine_test SOURCES ${tests}
    LIBRARIES hookproof_seeded hookproof_test_findings rapidcheck)
  # These two are apart, because a process that has used the virtual device cannot fork a worker.
  add_unit_tests(device_test HAS_CUDA
    SOURCES subjects/torch_common/device_test.cpp subjects/hookchain/uses_test.cpp
    LIBRARIES hookproof_hookchain hookchain)
  add_unit_tests(subjects_test HAS_CUDA SOURCES subjects/hookchain/hookchain_test.cpp
    LIBRARIES hookproof_hookchain hookchain hookproof_test_findings rapidcheck)
  add_unit_tests(laws_test SOURCES subjects/hookchain/laws_test.cpp
    LIBRARIES hookproof_hookchain hookproof_shrink hookproof_run rapidcheck torch)
  use_torch_headers(device_test)
  use_torch_headers(subjects_test)

  # An exported GoogleTest case is compiled and run as it is printed.
  add_custom_command(OUTPUT exported_test.cpp
    COMMAND hookproof export ${CMAKE_CURRENT_SOURCE_DIR}/tests/programs/hookchain.hooks > exported_test.cpp
    DEPENDS hookproof tests/programs/hookchain.hooks)
  add_unit_tests(exported_test SOURCES exported_test.cpp LIBRARIES hookchain)
  use_torch_headers(exported_test)

  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
