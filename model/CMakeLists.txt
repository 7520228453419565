add_library(hookproof_model STATIC
  dispatch.cpp format.cpp forms.cpp laws.cpp ledger.cpp lexer.cpp line.cpp oracle.cpp parse.cpp
  parse_statement.cpp program.cpp reaction.cpp reference.cpp residency.cpp rules.cpp statement.cpp
  autograd.cpp compile.cpp forward.cpp stock.cpp tree.cpp)
target_include_directories(hookproof_model PUBLIC ${PROJECT_SOURCE_DIR} include)

if(BUILD_TESTING)
  add_unit_tests(model_test SOURCES laws_test.cpp lifecycle_test.cpp parse_test.cpp reference_test.cpp
    autograd_test.cpp stock_test.cpp
    LIBRARIES hookproof_model)
endif()
