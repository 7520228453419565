include(../ci/dependencies.cmake)
find_package(Threads REQUIRED)
if(Python_FOUND)
  find_package(pybind11 CONFIG ${required_if_strict})
endif()

add_library(hookproof_engine STATIC
  engine/adapter.cpp engine/coverage.cpp engine/exhaustive.cpp engine/finding.cpp
  engine/generate.cpp engine/generate_autograd.cpp engine/generate_compile.cpp
  engine/generate_statements.cpp engine/generate_stock.cpp engine/group.cpp engine/history.cpp
  engine/known.cpp engine/marks.cpp engine/notes.cpp engine/pattern.cpp engine/performer.cpp
  engine/process.cpp engine/profile.cpp engine/recorder.cpp engine/reword.cpp engine/rewrite.cpp
  engine/rig_run.cpp engine/runner.cpp engine/search.cpp engine/shrink.cpp engine/steer.cpp
  engine/swarm.cpp engine/tally.cpp engine/trigger.cpp engine/vary.cpp engine/wire.cpp
  engine/worker.cpp engine/worker_child.cpp engine/worker_wait.cpp engine/workers.cpp)
target_include_directories(hookproof_engine PUBLIC include)
target_link_libraries(hookproof_engine PUBLIC hookproof_model PRIVATE rapidcheck)

add_library(hookproof_command STATIC
  command/budget.cpp command/check.cpp command/command.cpp command/export.cpp command/files.cpp
  command/interrupt.cpp command/job.cpp command/job_devices.cpp command/job_search.cpp
  command/options.cpp command/output.cpp command/promote.cpp command/recorded.cpp
  command/replay.cpp command/shrink.cpp command/status_line.cpp command/watchdog.cpp
  report/describe.cpp report/for_python.cpp report/gtest.cpp report/json.cpp report/junit.cpp
  report/markup.cpp report/reproducer.cpp report/side_by_side.cpp report/summary.cpp report/text.cpp)
target_link_libraries(hookproof_command
  PUBLIC hookproof_engine PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(command/options.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_VERSION="${PROJECT_VERSION}")
# None of it is hot. With -O0, though, the linker would give the engine its slow copies of templates.
target_compile_options(hookproof_command PRIVATE -O1)

# Most of each file's compile time would go to these.
foreach(target hookproof_engine hookproof_command)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <iostream> <map> <memory> <set> <sstream> <variant>)
endforeach()

# What a user's adapter links. It offers the public headers only.
add_library(hookproof_adapter INTERFACE)
add_library(hookproof::adapter ALIAS hookproof_adapter)
target_compile_features(hookproof_adapter INTERFACE cxx_std_20)
target_include_directories(hookproof_adapter INTERFACE include ../model/include)
target_link_libraries(hookproof_adapter INTERFACE $<LINK_ONLY:hookproof_command>)

if(pybind11_FOUND)
  add_subdirectory(python)
endif()
if(NOT TARGET hookchain)
  return()
endif()

# The allocator interface that counts its memory came in LibTorch 2.9.
if(Torch_VERSION VERSION_GREATER_EQUAL 2.9)
  add_subdirectory(device)
  set(virtual_library $<TARGET_FILE:hookproof_virtual>)
endif()

add_library(hookproof_seeded STATIC seeded/canary.cpp seeded/faults.cpp seeded/lifecycle.cpp seeded/registry.cpp)
target_link_libraries(hookproof_seeded PUBLIC hookproof_engine)

add_library(hookproof_hookchain STATIC seeded/offload.cpp subjects/device.cpp subjects/hookchain_subject.cpp
  subjects/gradient_rig.cpp subjects/gradient_subjects.cpp subjects/stock_networks.cpp subjects/stock_rig.cpp subjects/torch_layers.cpp)
target_link_libraries(hookproof_hookchain PUBLIC hookproof_engine PRIVATE hookchain ${CMAKE_DL_LIBS})
use_torch_headers(hookproof_hookchain)
set_source_files_properties(subjects/device.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_VIRTUAL_LIBRARY="${virtual_library}")
set_source_files_properties(subjects/hookchain_subject.cpp
  PROPERTIES COMPILE_DEFINITIONS HOOKCHAIN_VERSION="${PROJECT_VERSION}")

add_executable(hookproof command/main.cpp)
target_link_libraries(hookproof PRIVATE hookproof_command hookproof_seeded hookproof_hookchain)
set_target_properties(hookproof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(TARGET hookproof_virtual)
  add_dependencies(hookproof_hookchain hookproof_virtual)
endif()
if(pybind11_FOUND)
  add_dependencies(hookproof _engine)
  set(built_python ${Python_EXECUTABLE})
else()
  message(STATUS "Python or pybind11 is missing, so this build has no Python subjects")
endif()
target_compile_definitions(hookproof PRIVATE HOOKPROOF_BUILT_PYTHON="${built_python}"
  HOOKPROOF_KNOWN="${PROJECT_SOURCE_DIR}/corpus/known"
  HOOKPROOF_PYTHON_LAUNCHER="${CMAKE_CURRENT_BINARY_DIR}/python/launch.py")

# For ci/coverage: the command, with its own counted copy of hookchain's chain.
get_target_property(chain hookchain CHAIN_SOURCES)
add_executable(hookproof_measured EXCLUDE_FROM_ALL command/main.cpp ${chain})
target_link_libraries(hookproof_measured PRIVATE hookproof_command hookproof_seeded hookproof_hookchain)
target_compile_definitions(hookproof_measured PRIVATE $<TARGET_PROPERTY:hookproof,COMPILE_DEFINITIONS>)
target_include_directories(hookproof_measured PRIVATE ../impl/include)
target_compile_options(hookproof_measured PRIVATE -fprofile-instr-generate -fprofile-continuous -fcoverage-mapping)
target_link_options(hookproof_measured PRIVATE -fprofile-instr-generate)

if(BUILD_TESTING)
  add_library(hookproof_test_findings STATIC report/findings_test.cpp)
  target_link_libraries(hookproof_test_findings PUBLIC hookproof_command PRIVATE GTest::gtest)
  target_compile_definitions(hookproof_test_findings PRIVATE
    HOOKPROOF_ROOT="${PROJECT_SOURCE_DIR}" HOOKPROOF_BINARY="${PROJECT_BINARY_DIR}/hookproof")
  add_unit_tests(engine_test
    SOURCES engine/exhaustive_test.cpp engine/generate_test.cpp engine/known_test.cpp engine/pattern_test.cpp engine/search_test.cpp
            engine/shrink_test.cpp seeded/faults_test.cpp
    LIBRARIES hookproof_seeded hookproof_test_findings rapidcheck)
  add_unit_tests(subjects_test SOURCES subjects/device_test.cpp subjects/hookchain_test.cpp
    LIBRARIES hookproof_hookchain hookchain hookproof_test_findings rapidcheck)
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
