# One libFuzzer target for each NAME_fuzz.cc. As a test it makes a short, seeded run.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cc)
foreach(source ${sources})
  cmake_path(GET source STEM target)
  if(NOT STATOR_FUZZ)
    # Never built, but it gives the linter a compile command.
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${source})
  else()
    add_executable(${target} ${source})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(stator_tests ${target})
    string(REGEX REPLACE "_fuzz$" "" name ${target})
    add_test(NAME ${target}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${name} --brief $<TARGET_FILE:${target}>)
    set_tests_properties(${target} PROPERTIES TIMEOUT 600)
  endif()
  target_link_libraries(${target} PRIVATE stator_frontend stator_server_fixtures)
endforeach()
