# Campaigns are verbs of the command, and nothing else sees their headers but the benchmarks.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cluster.py cluster_task.py)
file(READ cluster.py script)
file(READ cluster_task.py task)
file(CONFIGURE OUTPUT cluster_script.h @ONLY CONTENT [[
inline constexpr const char* cluster_script = R"python(@script@)python";
inline constexpr const char* cluster_task_script = R"python(@task@)python";
]])
target_sources(hookproof_command PRIVATE campaign.cpp chart.cpp cluster.cpp findings.cpp folder.cpp jobs.cpp
  minimise.cpp page.cpp picture.cpp record.cpp shift.cpp)
target_sources(hookproof_engine PRIVATE guide.cpp mutate.cpp)
set_source_files_properties(cluster.cpp TARGET_DIRECTORY hookproof_command
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(campaign.cpp TARGET_DIRECTORY hookproof_command
  PROPERTIES COMPILE_DEFINITIONS HOOKPROOF_SANITIZED=$<BOOL:${HOOKPROOF_SANITIZE}>)

if(NOT BUILD_TESTING)
  return()
endif()
add_unit_tests(fuzz_test SOURCES mutate_test.cpp LIBRARIES hookproof_seeded)
add_subdirectory(tests)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()
# A target's own sources are always sanitized. In the sanitized build, so is all that it links.
function(add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} targets/${name}.cpp ${arg_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
  target_compile_options(fuzz_${name} PRIVATE -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer,address,undefined)
endfunction()

add_library(fuzz_target OBJECT targets/target.cpp)
target_link_libraries(fuzz_target PUBLIC hookproof_command)
get_target_property(chain hookchain CHAIN_SOURCES)
add_fuzzer(chain SOURCES ${chain} LIBRARIES fuzz_target)
target_include_directories(fuzz_chain PRIVATE ../impl/include)
add_fuzzer(canary LIBRARIES fuzz_target hookproof_seeded)
add_fuzzer(parser LIBRARIES hookproof_model)
if(HOOKPROOF_SANITIZE)
  add_fuzzer(hookchain LIBRARIES fuzz_target hookproof_hookchain)
endif()
