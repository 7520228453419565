cmake_minimum_required(VERSION 3.25)
project(hookproof VERSION 0.1.0 LANGUAGES C CXX)

option(HOOKPROOF_STRICT "Make warnings and missing optional dependencies errors" OFF)
# The wheel, and a project that only wants hookproof::adapter, get the engine alone.
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  option(BUILD_TESTING "Build the tests" ON)
  set(whole ON)
else()
  set(BUILD_TESTING OFF)
  set(whole OFF)
endif()
option(HOOKPROOF_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()

if(HOOKPROOF_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

if(whole AND HOOKPROOF_TORCH_DIR)
  include(ci/torch_package.cmake)
elseif(whole)
  find_package(Torch 2.8 REQUIRED)
endif()

add_compile_options(-Wall -Wextra -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # It is raised inside std::string, by joining two.
endif()
if(HOOKPROOF_STRICT)
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()
if(HOOKPROOF_STRICT OR SKBUILD)
  set(required_if_strict REQUIRED)
endif()

# Python cannot load a sanitized extension without preloading the runtime.
if(PROJECT_IS_TOP_LEVEL AND NOT HOOKPROOF_SANITIZE)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${required_if_strict})
endif()

include(ci/dependencies.cmake)
include(ci/layers.cmake)
if(NOT whole)
  # A project that has found LibTorch also gets hookchain and hookproof::network.
  function(use_torch_headers target)
  endfunction()
  if(TARGET torch AND NOT TARGET hookchain)
    add_subdirectory(impl EXCLUDE_FROM_ALL)
  endif()
  add_subdirectory(model)
  add_subdirectory(properties)
  add_subdirectory(fuzz)
  return()
endif()

if(BUILD_TESTING)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# add_unit_tests(NAME [HAS_CUDA] SOURCES files... LIBRARIES targets...)
#
# Each case is a ctest entry of its own, unless the program links hookchain. Loading LibTorch takes
# far longer than such a case, so they share one entry. With HAS_CUDA, the cases for CUDA are in the
# entry NAME.cuda, so that ctest can show them as skipped. All have the label `quick`.
function(add_unit_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HAS_CUDA" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # This goes before any RC_PARAMS of the caller, whose settings therefore win.
  set(properties ENVIRONMENT_MODIFICATION "RC_PARAMS=string_prepend:seed=1 " TIMEOUT 600 LABELS quick)
  if(NOT hookchain IN_LIST arg_LIBRARIES)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
      PROPERTIES ${properties})
    return()
  endif()
  set(for_cuda *Cuda*:*cuda)
  if(arg_HAS_CUDA)
    add_test(NAME ${name}.cuda COMMAND ${name} --gtest_brief=1 --gtest_filter=${for_cuda})
    set_tests_properties(${name}.cuda PROPERTIES ${properties} SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")
    set(filter --gtest_filter=-${for_cuda})
  endif()
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 ${filter})
  set_tests_properties(${name} PROPERTIES ${properties})
endfunction()

# Adds a ctest entry that runs pytest. It shows as skipped if none of its tests can run here.
function(add_pytest_entry name)
  if(no_pytest)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: this needs Python with pytest")
  else()
    add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B -m pytest -p no:cacheprovider -q -rfEs ${ARGN}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT HOOKPROOF_BUILD=${PROJECT_BINARY_DIR}
    SKIP_REGULAR_EXPRESSION "^SKIPPED: ;\n[0-9]+ skipped(, [0-9]+ deselected)? in " TIMEOUT 1800)
endfunction()
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pytest" RESULT_VARIABLE no_pytest ERROR_QUIET)

# add_python_tests(NAME PATH [QUICK] [HAS_LONG] [HAS_CUDA] [SELECT expression] [SECONDS n])
#
# QUICK     gives the entry the label `quick`, so that ci/test --quick runs it.
# HAS_LONG  puts the tests marked `long` in the entry NAME.long, so that their skip is visible.
# HAS_CUDA  does the same with the tests that have `cuda` in their names, in the entry NAME.cuda.
# SELECT    is an expression for pytest's -k.
# SECONDS   is roughly how long the entry takes. ctest starts the longest entries first.
function(add_python_tests name path)
  cmake_parse_arguments(PARSE_ARGV 2 arg "QUICK;HAS_LONG;HAS_CUDA" "SELECT;SECONDS" "")
  set(keywords ${arg_SELECT})
  if(arg_HAS_LONG)
    add_pytest_entry(${name}.long ${path} -m long)
    set_tests_properties(${name}.long PROPERTIES TIMEOUT 5400)
    set(selection -m "not long")
  endif()
  if(arg_HAS_CUDA)
    add_pytest_entry(${name}.cuda ${path} -k cuda)
    list(APPEND keywords "not cuda")
  endif()
  if(keywords)
    list(JOIN keywords " and " expression)
    list(APPEND selection -k "${expression}")
  endif()
  add_pytest_entry(${name} ${path} ${selection})
  if(arg_QUICK)
    set_tests_properties(${name} PROPERTIES LABELS quick)
  endif()
  if(arg_SECONDS)
    set_tests_properties(${name} PROPERTIES COST ${arg_SECONDS})
  endif()
endfunction()

# count_edges(NAMESPACE TARGET...)
#
# Has libFuzzer see which edges a program takes, in the functions of that C++ namespace alone. The
# targets' copies of other templates are left out, because the linker may give them to the engine.
function(count_edges namespace)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    return()
  endif()
  string(REPLACE "::" ";" parts ${namespace})
  foreach(part IN LISTS parts)
    string(LENGTH ${part} length)
    string(APPEND mangled ${length}${part})
  endforeach()
  set(list ${PROJECT_BINARY_DIR}/edges-${mangled}.txt)
  # These are the mangled names of functions, of const methods, and of the lambdas inside either.
  file(CONFIGURE OUTPUT ${list}
    CONTENT "src:*\nfun:_ZN@mangled@*\nfun:_ZNK@mangled@*\nfun:_ZZN@mangled@*\nfun:_ZZNK@mangled@*\n")
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table -fsanitize-coverage-allowlist=${list})
  endforeach()
endfunction()

# LibTorch's headers take most of a minute to compile, so they are compiled once.
file(GENERATE OUTPUT torch_headers.cpp CONTENT "")
add_library(torch_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/torch_headers.cpp)
target_link_libraries(torch_headers PRIVATE torch)
target_precompile_headers(torch_headers PRIVATE <torch/torch.h>)
function(use_torch_headers target)
  target_precompile_headers(${target} REUSE_FROM torch_headers)
  target_compile_options(${target} PRIVATE -fPIC) # An executable's -fPIE would not match them.
endfunction()

add_subdirectory(model)
add_subdirectory(impl)
# These headers would hide a missing #include, but the test hookchain_install builds without them.
use_torch_headers(hookchain)
get_target_property(chain hookchain CHAIN_SOURCES)
set_source_files_properties(${chain} DIRECTORY impl PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(properties)
add_subdirectory(fuzz)
count_edges(hookproof::seeded hookproof_seeded)
if(HOOKPROOF_SANITIZE)
  count_edges(hookchain hookchain hookproof_hookchain)
endif()
if(BUILD_TESTING)
  add_subdirectory(impl/tests)
  add_subdirectory(corpus)
  add_python_tests(scripts ci/tests SECONDS 25)
  add_python_tests(figures bench/tests)
endif()

add_subdirectory(bench EXCLUDE_FROM_ALL)
