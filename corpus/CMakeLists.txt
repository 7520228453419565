# It runs from the root and knows the command's path, so that a failure's replay line can be pasted.
function(add_replay_test name path)
  add_test(NAME ${name} COMMAND hookproof replay corpus/${path} --subject hookchain
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT HOOKPROOF_COMMAND=$<TARGET_FILE:hookproof> TIMEOUT 600 LABELS quick)
endfunction()

# One test for each file. A new file is picked up by the next build.
file(GLOB_RECURSE regressions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} regressions/*.hooks)
foreach(regression IN LISTS regressions)
  add_replay_test(${regression} ${regression})
endforeach()

add_replay_test(coverage_corpus coverage)

add_subdirectory(released)
