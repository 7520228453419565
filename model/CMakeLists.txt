add_library(hookproof_model STATIC format.cpp laws.cpp lexer.cpp parse.cpp program.cpp reference.cpp)
target_include_directories(hookproof_model PUBLIC ${PROJECT_SOURCE_DIR})
