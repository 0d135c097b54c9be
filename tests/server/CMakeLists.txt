add_library(stator_server_fixtures STATIC fixtures.cc)
target_link_libraries(stator_server_fixtures PUBLIC stator_repository stator_test_support)

# Runs in process and calls neither gRPC nor oneTBB, so that ThreadSanitizer sees every lock.
stator_add_test(scheduler_test CONCURRENT
  SOURCES scheduler_test.cc
  LIBRARIES stator_server_fixtures)

stator_add_test(server_test
  SOURCES files_test.cc
  LIBRARIES stator_commands stator_server_fixtures)

add_subdirectory(frontend)
