add_library(stator_server_fixtures STATIC fixtures.cc)
target_link_libraries(stator_server_fixtures PUBLIC stator_scheduler stator_test_support)

# Runs in process and calls neither gRPC nor oneTBB, so that ThreadSanitizer sees every lock.
add_executable(scheduler_test scheduler_test.cc)
target_link_libraries(scheduler_test PRIVATE stator_server_fixtures)
add_test(NAME scheduler_test COMMAND scheduler_test)
set_tests_properties(scheduler_test PROPERTIES LABELS concurrent TIMEOUT 300)

add_executable(server_test files_test.cc grpc_test.cc request_test.cc)
target_link_libraries(server_test PRIVATE stator_commands stator_server_fixtures)
add_test(NAME server_test COMMAND server_test)
set_tests_properties(server_test PROPERTIES TIMEOUT 300)
