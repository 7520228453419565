add_library(hookproof_model STATIC format.cpp laws.cpp lexer.cpp parse.cpp program.cpp reference.cpp)
target_include_directories(hookproof_model PUBLIC ${PROJECT_SOURCE_DIR})

if(BUILD_TESTING)
  add_unit_tests(model_test SOURCES laws_test.cpp parse_test.cpp reference_test.cpp
    LIBRARIES hookproof_model)
endif()
