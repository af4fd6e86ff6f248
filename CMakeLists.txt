cmake_minimum_required(VERSION 3.25)
project(deltaq VERSION 0.1.0 LANGUAGES CXX)

option(DELTAQ_PROGRAMS "Build deltaqd and deltaq, not only the SDK" ${PROJECT_IS_TOP_LEVEL})
option(DELTAQ_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(DELTAQ_INSTALL "Give cmake --install something to install" ${PROJECT_IS_TOP_LEVEL})

# A plain `cmake -B build` gets what the package has.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS)
  add_compile_options(-O2 -DNDEBUG)
endif()

include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(model)
add_subdirectory(client)
if(DELTAQ_PROGRAMS)
  add_subdirectory(storage)
  add_subdirectory(server)
endif()
if(DELTAQ_PROGRAMS AND DELTAQ_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(DELTAQ_INSTALL)
  include(cmake/install.cmake)
endif()
