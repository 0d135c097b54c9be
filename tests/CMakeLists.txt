find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(stator_test_support STATIC support/test_graph.cc)
target_link_libraries(stator_test_support PUBLIC stator_runtime GTest::gmock_main)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/server/CMakeLists.txt)
  add_subdirectory(server)
endif()
