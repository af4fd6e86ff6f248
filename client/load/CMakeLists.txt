# The rules for targets, and the loader. They need no database driver.
deltaq_library(deltaq_load USES deltaq_sdk)
target_include_directories(deltaq_load PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(deltaq::load ALIAS deltaq_load)

if(DELTAQ_PROGRAMS)
  add_subdirectory(tables)
  add_subdirectory(transform)
endif()
