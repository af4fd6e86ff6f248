deltaq_library(deltaq_base USES deltaq_messages absl::cord absl::strings)
target_include_directories(deltaq_base PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
