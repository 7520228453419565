# One test for each file. A new file is picked up by the next build.
file(GLOB_RECURSE regressions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} regressions/*.hooks)
foreach(regression IN LISTS regressions)
  add_test(NAME ${regression} COMMAND hookproof replay ${regression}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_test(NAME coverage_corpus COMMAND hookproof replay coverage WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
